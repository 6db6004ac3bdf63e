"""Whole processes that are killed, run out of disk or memory, or have no network."""

import os
import signal
import subprocess
import sys

import pytest
from conftest import SAMPLE, TEXTS

from kpt import PromptClassifier

resource = pytest.importorskip("resource")

# Saves once for each call that makes a save lasting, and is killed at that call.
KILLED_SAVES = """
import os, shutil, signal, sys
from kpt import PromptClassifier
old, new, root = sys.argv[1:]
classifier = PromptClassifier.load(new)
for step in range(20):
    shutil.copytree(old, f"{root}/{step}")
    if os.fork() == 0:
        calls = iter(range(step))
        def mortal(call):
            def run(*arguments, **options):
                if next(calls, None) is None:
                    os.kill(os.getpid(), signal.SIGKILL)
                return call(*arguments, **options)
            return run
        os.fsync, os.replace, os.unlink = map(mortal, (os.fsync, os.replace, os.unlink))
        classifier.save(f"{root}/{step}")
        os._exit(0)
    if os.wait()[1] == 0:
        break
"""


def run(*arguments, limit=None, **environment):
    def restrict():
        resource.setrlimit(limit[0], (limit[1], limit[1]))

    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | environment,
        preexec_fn=limit and restrict,
        capture_output=True,
        text=True,
        timeout=200,
    )


def test_a_save_that_is_killed_leaves_the_old_classifier_or_the_new(tiny, tmp_path):
    tiny(["law", "sports"]).fit([]).save(tmp_path / "old")
    tiny(["market", "tennis"]).fit([]).save(tmp_path / "new")
    assert (
        run("-c", KILLED_SAVES, tmp_path / "old", tmp_path / "new", tmp_path / "saves").returncode
        == 0
    )
    found = [
        PromptClassifier.load(each).classes_[0] for each in sorted((tmp_path / "saves").iterdir())
    ]
    assert found == sorted(found)
    assert min(found.count("law"), found.count("market")) >= 2


def test_a_full_disk_leaves_the_input_that_was_to_be_replaced(tiny, tmp_path):
    tiny().fit([]).save(tmp_path / "saved")
    path = tmp_path / "news.csv"
    path.write_bytes(SAMPLE.read_bytes())
    done = run(
        "-m",
        "kpt",
        "predict",
        tmp_path / "saved",
        path,
        "-o",
        path,
        "-q",
        limit=(resource.RLIMIT_FSIZE, 1000),
    )
    assert done.returncode not in (0, -signal.SIGXFSZ)
    assert done.stderr.splitlines() == ["kpt: error: [Errno 27] File too large"]
    assert path.read_bytes() == SAMPLE.read_bytes()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["news.csv", "saved"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_limits_refuse_under_a_memory_cap(tmp_path):
    with (tmp_path / "endless.txt").open("w") as file:
        file.write("word " * 300_000)
        file.truncate(2 * 10**9)
    (tmp_path / "classes.txt").write_text("\n".join(f"class {number}" for number in range(100_000)))
    cases = {
        "over 10,000,000 characters": [tmp_path / "endless.txt", "--classes", "a,b"],
        "2 to 2000 classes": [SAMPLE, "--classes-file", tmp_path / "classes.txt"],
    }
    for cause, arguments in cases.items():
        done = run("-m", "kpt", "classify", *arguments, limit=(resource.RLIMIT_DATA, 10**9))
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


@pytest.mark.filterwarnings("ignore:.* too long")
def test_a_huge_text_is_read_only_as_far_as_it_counts(tiny):
    start, huge = tiny().classify([" ".join(TEXTS) * 20, " ".join(TEXTS) * 5000])
    assert huge.cut
    assert huge.probabilities == pytest.approx(start.probabilities, abs=1e-5)


def test_included_models_need_no_network_and_no_home(tiny, tmp_path):
    classifier, home = tiny().fit(TEXTS), tmp_path / "home"
    classifier.save(tmp_path / "saved", include_models=True)
    home.mkdir(0o555)
    script = (
        "import sys; from kpt.cli import main\n"
        "def refuse(event, _):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo'): sys.exit('network')\n"
        "sys.addaudithook(refuse); sys.exit(main())"
    )
    homes = dict.fromkeys(["HOME", "HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"], str(home))
    done = run("-c", script, "predict", tmp_path / "saved", SAMPLE, **homes)
    assert [line.split(",")[-2] for line in done.stdout.splitlines()[1:]] == classifier.predict(
        TEXTS
    ).tolist()
    assert not any(home.iterdir())
