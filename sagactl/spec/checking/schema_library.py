"""jsonschema, imported without its format packages."""

import sys

# jsonschema imports each of these that is installed, which adds a fifth to its own start-up.
# `constraints` imports one when a value has its format.
_PUT_OFF = {"fqdn", "rfc3339_validator", "rfc3986_validator", "uri_template"} - sys.modules.keys()

sys.modules.update(dict.fromkeys(_PUT_OFF))  # type: ignore[arg-type]
try:
    from jsonschema import Draft202012Validator, FormatChecker, ValidationError
    from jsonschema.validators import extend
finally:
    for _name in _PUT_OFF:
        del sys.modules[_name]

__all__ = ["Draft202012Validator", "FormatChecker", "ValidationError", "extend"]
