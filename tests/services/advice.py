"""Does what sagactl's `next:` lines say."""

import shlex


def follow_advice(cli, result, wish, **blanks):
    """Types the first offered command that has `wish` in it, with its blanks filled in."""
    offered = [command for command in result.json["next"] if wish in command]
    assert offered, result.output
    blanks["WHY"] = "looked at the server"
    return cli(*(blanks.get(word, word) for word in shlex.split(offered[0])[1:]), "--json")
