"""The templates that the inventory lists, each as one operation."""

from pyinfra import host
from pyinfra.operations import files

for name, template in host.data.templates.items():
    files.template(
        src=template,
        dest=f"{host.data.folder}/{host.name}/{name}",
        jinja_env_kwargs={"trim_blocks": True},
        server=host.name,
    )
