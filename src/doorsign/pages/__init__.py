"""What the HTML reports share: escaping, and a head that styles them and lets nothing run."""

import jinja2


def environment(package: str) -> jinja2.Environment:
    """For the templates in that package."""
    loaders = [jinja2.PackageLoader(each, "") for each in (package, __name__)]
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
