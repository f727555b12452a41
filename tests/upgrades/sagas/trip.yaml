# Five bookings at a sample travel agency, which the first step starts on this machine.
#
#   sagactl run sagas/trip.yaml                     book everything
#   sagactl compensate last                         cancel it again
#   sagactl run sagas/trip.yaml -i sold_out=car     fail, and roll back
#   sagactl run sagas/trip.yaml -i sold_out=car -i cancel_fails=hotel
#   sagactl resume last                             finish that stuck rollback
#
# The agency exits after an idle hour. To resume or compensate later than that, first bring it
# back, with its bookings and its address: python3 sagas/standins start
name: book-trip
description: Book a flight, hotel, car, airport transfer and insurance, or none of them.

inputs:
  traveller: {type: string, default: Ada Lovelace}
  city: {type: string, default: Lisbon}
  nights: {type: integer, minimum: 1, default: 2}
  api:
    description: The URL of an agency that is already running.
    type: string
    default: ""
  sold_out:
    description: The booking that the sample agency refuses.
    enum: &bookings [none, flight, hotel, car, transfer, insurance]
    default: none
  cancel_fails:
    description: The booking whose first three cancellations fail.
    enum: *bookings
    default: none

defaults:
  timeout: 10s
  compensation_retry: {attempts: 3}
  headers:
    Demo-Sold-Out: ${{ inputs.sold_out }}
    Demo-Cancel-Fails: ${{ inputs.cancel_fails }}

steps:
  - id: agency
    shell: if [ -n "$INPUT_API" ]; then echo "$INPUT_API"; else python3 standins start; fi
    idempotent: true
    compensate: none

  - id: flight
    http:
      method: POST
      url: ${{ steps.agency.stdout }}/flights
      json:
        traveller: ${{ inputs.traveller }}
        to: ${{ inputs.city }}
    compensate:
      # By key, not by id: this works even if the booking's reply never arrived.
      http:
        method: DELETE
        url: ${{ steps.agency.stdout }}/flights/by-key/${{ step.key }}

  - id: hotel
    http:
      method: POST
      url: ${{ steps.agency.stdout }}/hotels
      json:
        traveller: ${{ inputs.traveller }}
        city: ${{ inputs.city }}
        nights: ${{ inputs.nights }}
    compensate:
      http:
        method: DELETE
        url: ${{ steps.agency.stdout }}/hotels/by-key/${{ step.key }}

  - id: car
    http:
      method: POST
      url: ${{ steps.agency.stdout }}/cars
      json:
        traveller: ${{ inputs.traveller }}
        days: ${{ inputs.nights }}
    compensate:
      http:
        method: DELETE
        url: ${{ steps.agency.stdout }}/cars/by-key/${{ step.key }}

  - id: transfer
    http:
      method: POST
      url: ${{ steps.agency.stdout }}/transfers
      json:
        flight: ${{ steps.flight.json.id }}
        hotel: ${{ steps.hotel.json.id }}
    compensate:
      http:
        method: DELETE
        url: ${{ steps.agency.stdout }}/transfers/by-key/${{ step.key }}

  - id: insurance
    http:
      method: POST
      url: ${{ steps.agency.stdout }}/policies
      json:
        traveller: ${{ inputs.traveller }}
        flight: ${{ steps.flight.json.id }}
    compensate:
      http:
        method: DELETE
        url: ${{ steps.agency.stdout }}/policies/by-key/${{ step.key }}

outputs:
  flight: ${{ steps.flight.json.id }}
  hotel: ${{ steps.hotel.json.id }}
  car: ${{ steps.car.json.id }}
  transfer: ${{ steps.transfer.json.id }}
  insurance: ${{ steps.insurance.json.id }}
