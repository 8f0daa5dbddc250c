import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.support import CORPUS, NO_CORPUS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis also draws from the constants in whichever of our modules are imported, so a test's
# examples would depend on the tests that ran before it. It has no setting for that.
pytest.MonkeyPatch().setattr(providers, "_get_local_constants", providers.Constants)


def pytest_configure():
    """Under nohup or in the background these signals are ignored, and children inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in signal.Signals:
        if number.name in ("SIGHUP", "SIGQUIT") and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # Unlike SIG_IGN, a handler is not inherited.


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Every test gets a throwaway home and captures folder, and no inherited proxy or key."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_API_KEY")) or name.startswith("XDG_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.setenv("WIREWITNESS_CAPTURES", str(home / "captures"))
    return home


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything is installed, so a skip there hides a fault. Only the corpus can lack."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        has_corpus = "WIREWITNESS_CORPUS" in os.environ or CORPUS.exists()
        reason = report.longrepr[2]  # A slice of the corpus's files may leave no parameter at all.
        if has_corpus or not (NO_CORPUS in reason or "empty parameter set" in reason):
            report.outcome = "failed"
    return report
