"""lyakit as users install it. `tox -e package` runs these, outside the checkout."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import lyakit

ROOT = Path(__file__).parents[2]


def files_in(*folders):
    return {path for folder in folders for path in folder.rglob("*") if path.is_file()}


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-q", *arguments, "--no-deps"], check=True)


def assert_runs_and_leaves_nothing(site, tmp_path):
    """With the packages in `site` read-only, and an empty home."""
    packages = [path for path in site.glob("lyakit*") if path.is_dir()]
    folders = [folder for top in packages for folder in (top, *top.rglob("*/"))]
    work, home = tmp_path / "work", tmp_path / "home"
    work.mkdir(), home.mkdir()
    before = files_in(*packages)
    environment = os.environ | {"PYTHONPATH": str(site), "HOME": str(home), "TMPDIR": str(home)}
    environment |= {"PYTHONDONTWRITEBYTECODE": "1", "MPLCONFIGDIR": str(tmp_path / "fonts")}

    def run(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=work, env=environment)

    try:
        for folder in folders:
            folder.chmod(folder.stat().st_mode & ~stat.S_IWUSR)
        assert b"z_sys" in run("-m", "lyakit", "demo")
        code = (
            "import lyakit; print(lyakit.__file__)\n"
            "study = {'methods': ['npe', 'dnn', {'name': 'gm', 'options': {'calibrated': True}}],"
            "'mocks': {'count': 3, 'quality': {'z': 1, 'fwhm': 1, 'snr': 20}}}\n"
            f"lyakit.compare(study, {str(tmp_path / 'study')!r}, workers=1)"
        )
        assert run("-c", code).decode().startswith(str(site))
    finally:
        for folder in folders:
            folder.chmod(folder.stat().st_mode | stat.S_IWUSR)
    assert (tmp_path / "study" / "report.html").exists()
    assert files_in(work, home) == {work / "lyakit_demo.png"}
    assert files_in(*packages) == before


def test_the_wheel_from_the_sdist(tmp_path):
    site = Path(lyakit.__file__).parents[1]
    assert site != ROOT
    assert sum(path.stat().st_size for path in files_in(*site.glob("lyakit*"))) < 25e6
    assert sum(path.stat().st_size for path in site.glob("lyakit_dnn/data/*.nc")) < 12e6
    assert_runs_and_leaves_nothing(site, tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git clone")
def test_an_install_from_a_git_url(tmp_path):
    pip("install", "--target", tmp_path / "site", f"git+{ROOT.as_uri()}")
    assert_runs_and_leaves_nothing(tmp_path / "site", tmp_path)
