"""The `paginate` key of `http`."""

from collections.abc import Callable, Iterator

from sagactl.core.event_data import Result
from sagactl.core.plan import Names
from sagactl.core.rendered import Paging
from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.names import RunNames
from sagactl.spec.checking.schema_parts import about, record
from sagactl.spec.language.templates import bare_expression, text_template
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import HttpSpec

MAX_PAGES = 1000
_WORDS = {"type": "string", "minLength": 1}
PAGINATE = about(
    "Reads every page of a list.",
    record(
        {
            "next": about("The next page's URL or cursor; by default from `Link`.", _WORDS),
            "items": about("The list in one page; `result.json` by default.", _WORDS),
            "param": about("The query parameter that takes `next` as a cursor.", _WORDS),
            "max_pages": about("The limit; 1000 by default.", {"type": "integer", "minimum": 1}),
        },
        hint="write `paginate: {}` to follow the Link header",
    ),
)


def check_pages(http: HttpSpec, path: Path, is_plain_get: bool) -> Iterator[Finding]:
    if "paginate" not in http:
        return
    place = (*path, "http", "paginate")
    if not is_plain_get:
        message = "'paginate' is for a GET with no body, since a page may be asked for again"
        yield Finding(place, message, at_key=True)
    if path[0] == "secrets":
        yield Finding(place, "a secret comes from one reply, and not from pages", at_key=True)
    if "param" in http["paginate"] and "next" not in http["paginate"]:
        yield Finding((*place, "param"), "'param' needs 'next', to give the cursor", at_key=True)


def paging_template(http: HttpSpec) -> Callable[[Names], Paging]:
    spec = http["paginate"]
    items = bare_expression(spec.get("items", "result.json"))
    following = bare_expression(spec["next"]) if "next" in spec else None
    param = text_template(spec.get("param", ""))

    def render(names: Names) -> Paging:
        def of_page(expression: Callable[[Names], Value]) -> Callable[[Result], Value]:
            def evaluate(page: Result) -> Value:
                assert isinstance(names, RunNames)
                return expression(names.with_result(page))

            return evaluate

        shown: Fields = {"items": items.source}
        shown["next"] = following.source if following else "the Link header"
        if name := param(names):
            shown["param"] = name
        most = int(spec.get("max_pages", MAX_PAGES))
        return Paging(of_page(items), following and of_page(following), name, most, shown)

    return render
