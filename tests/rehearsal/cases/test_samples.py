"""Every sample saga has cases, which pass, and which catch a mistake that is planted in it."""

import shutil

import pytest

from tests.rehearsal.cases.support import complaints
from tests.support.cli import ROOT

SAGAS = ROOT / "sagas"
# Each leaves a saga that `validate` accepts.
MISTAKES = {
    "artifact.yaml": ("when: steps.known.status == 404\n        http:\n", "http:\n"),
    "certificates.yaml": ("days_left < 30", "days_left > 30"),
    "choreography/car.yaml": ("deliver_to: ${{ inputs.hotel", "deliver_to: ${{ inputs.traveller"),
    "choreography/flight.yaml": ("  failed: TripBookingCancelled", "  failed: TripCancelled"),
    "choreography/hotel.yaml": ("/hotels/by-key/", "/cars/by-key/"),
    "deploy.yaml": ("error_rate < 0.01", "error_rate < 0.1"),
    "fleet.yaml": ("max_failures: 2", "max_failures: 3"),
    "haproxy.yaml": ("    sudo: true\n", ""),
    "migration.yaml": ("    on_failure: pause\n", ""),
    "offboarding.yaml": ("json: {enabled: true}", "json: {enabled: false}"),
    "onboarding.yaml": ("if_exists: keep", "if_exists: fail"),
    "parts/region.yaml": ("records/by-key/${{ step.key }}", "records/by-key/${{ run.id }}"),
    "password.yaml": ("${{ steps.old.stdout }}", "${{ steps.old_hash.stdout }}"),
    "release.yaml": ("atomic: false", "atomic: true"),
    "tenant.yaml": ("    pivot: true\n", ""),
    "trip.yaml": ("hotel: ${{ steps.hotel.json.id }}", "hotel: ${{ steps.car.json.id }}"),
}


def test_no_sample_is_left_out():
    files = [file for file in SAGAS.rglob("*.yaml") if not file.name.endswith(".test.yaml")]
    assert {str(file.relative_to(SAGAS)) for file in files} == set(MISTAKES)


@pytest.mark.parametrize("saga", MISTAKES)
def test_its_cases_pass_until_a_mistake_is_planted(saga, tmp_path):
    cases = f"tests/{(SAGAS / saga).stem}.test.yaml"
    assert complaints(SAGAS / cases) == ""
    copy = shutil.copytree(SAGAS, tmp_path / "sagas", ignore=shutil.ignore_patterns("standins"))
    (right, wrong), text = MISTAKES[saga], (copy / saga).read_text("utf-8")
    assert right in text
    (copy / saga).write_text(text.replace(right, wrong, 1), "utf-8")
    assert "    | - " in complaints(copy / cases)
