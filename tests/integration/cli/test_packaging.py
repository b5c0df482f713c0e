"""`make install`, the Debian package, the systemd unit and the man pages."""

import os
import re

import pytest

from harness import run_checked, run_seawall
from harness.seawall import BINARY, ROOT

# These locate the toolchain. The outer make also exports its own, such as SANITIZE and PREFIX.
INHERITED_VARIABLES = ("PATH", "HOME", "XDG_CACHE_HOME", "SEAWALL_TOOLCHAIN", "CC")


def run_make(build, *arguments):
    """Packages the binary under test, and compiles nothing."""
    environment = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
    run_checked(
        "make", "-C", ROOT, f"BUILD={build}", f"BINARY={BINARY}", *arguments, env=environment
    )


def list_files(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def assert_is_self_contained(prefix):
    """The SQL of `setup` shows that the queries were compiled in."""
    sample = prefix / "share/doc/seawall/examples/small.conf"
    output = run_checked(prefix / "bin/seawall", "setup", sample, cwd="/", env={}).stdout
    assert "CREATE PUBLICATION" in output
    dynamic_section = run_checked("readelf", "--dynamic", prefix / "bin/seawall").stdout
    assert "libpq.so" in dynamic_section
    assert not re.findall(r"RPATH|RUNPATH|libgcc_s|libatomic|lib\w+san\.so", dynamic_section)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("installed")
    run_make(
        directory / "build", "install", f"PREFIX={directory}/usr", f"SYSCONFDIR={directory}/etc"
    )
    return directory / "usr"


def render_man_page(prefix, page):
    environment = {**os.environ, "MANWIDTH": "500", "LC_ALL": "C"}
    result = run_checked("man", "--warnings", "-l", prefix / "share/man" / page, env=environment)
    assert not result.stderr
    return result.stdout


def test_install_and_uninstall(tmp_path):
    root = tmp_path / "a root"
    run_make(tmp_path, "install", f"DESTDIR={root}", "PREFIX=/opt/sw")
    assert_is_self_contained(root / "opt/sw")
    unit = (root / "opt/sw/lib/systemd/system/seawall.service").read_text()
    assert "ExecStart=/opt/sw/bin/seawall /etc/seawall/seawall.conf" in unit
    (root / "etc/seawall/seawall.conf").write_text("mine")
    run_make(tmp_path, "uninstall", f"DESTDIR={root}", "PREFIX=/opt/sw")
    assert list_files(root) == {"etc/seawall/seawall.conf"}


def test_the_debian_package(tmp_path):
    run_make(tmp_path, "deb")
    (package,) = tmp_path.glob("seawall_*.deb")
    version = run_checked("dpkg-deb", "--field", package, "Version").stdout
    assert run_seawall("--version").stdout == f"seawall {version}"
    assert "libpq5" in run_checked("dpkg-deb", "--field", package, "Depends").stdout
    run_checked("dpkg-deb", "--raw-extract", package, tmp_path / "root")
    assert_is_self_contained(tmp_path / "root/usr")
    assert list_files(tmp_path / "root") >= {
        "DEBIAN/postinst",
        "usr/lib/systemd/system/seawall.service",
        "usr/lib/sysusers.d/seawall.conf",
        "usr/share/man/man5/seawall.conf.5.gz",
    }


def test_the_unit_is_valid_and_sandboxed(prefix):
    unit = prefix / "lib/systemd/system/seawall.service"
    assert "seawall" not in run_checked("systemd-analyze", "verify", "--man=no", unit).stderr
    report = run_checked("systemd-analyze", "security", "--offline=true", unit).stdout
    assert float(re.search(r"Overall exposure level.*: ([\d.]+)", report)[1]) <= 2.0


def test_the_command_page_has_all_of_the_command_line(prefix):
    words = set(re.findall(r"--\w+|(?<=  )seawall [a-z]+", run_seawall("--help").stdout))
    page = render_man_page(prefix, "man1/seawall.1")
    assert len(words) >= 9 and not [word for word in words if word not in page]


def test_the_configuration_page_has_every_option(prefix):
    output = run_seawall("-tv", ROOT / "conf/small.conf").stdout
    terms = re.findall(
        r"^ +(\w+)(?: \(default .*\))?$", render_man_page(prefix, "man5/seawall.conf.5"), re.M
    )
    assert set(terms) > set(re.findall(r"^(\w+) =", output, re.M)) > {"ttl"}
