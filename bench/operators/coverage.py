"""Which supported operators the probes leave out."""

import re

from bench.measure import ROOT
from bench.operators.families import EXEMPT, FAMILIES


def supported() -> set[str]:
    """From the manual's page, which a test holds to the compiler's table."""
    page = (ROOT / "docs" / "operators.md").read_text()
    return {
        name if domain == "ai.onnx" else f"{domain}.{name}"
        for domain, section in re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", page, re.M | re.S)
        for name in re.findall(r"^\| (\w+) \| \d", section, re.M)
    }


def unprobed() -> list[str]:
    probed = (probe.operators for probes in FAMILIES.values() for probe in probes)
    return sorted(supported().difference(*probed, *EXEMPT.values()))
