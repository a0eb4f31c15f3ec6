import subprocess
from itertools import pairwise

from support import needs
from unwind_audit.auditor.record.guest.packages import in_rpm_order
from unwind_audit.auditor.sources.choice import version_key

VERSIONS = (
    "1.0 1.0-0 1.0-1 1.0~rc1-1 1.0~~ 1.0a 1.0+b1 1.0.1 1.00-1+b2 1.0-1~bpo 1.0-1-2 1:0.1 0:1.10 1.9 2 1.0+"
)


def test_debian_versions_sort_as_in_dpkg():
    def key(version):
        return version_key(in_rpm_order(version))

    for older, newer in pairwise(sorted(VERSIONS.split(), key=key)):
        operator = "eq" if key(older) == key(newer) else "lt"
        subprocess.run([needs.tool("dpkg"), "--compare-versions", older, operator, newer], check=True)
