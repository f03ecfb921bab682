import numba
import pytest

from edge_align.training import compiling


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Loads a module with one loop, as a new process would."""
    monkeypatch.setenv("EDGE_ALIGN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(compiling.atexit, "register", lambda function: function)

    def load(answer):
        (path := tmp_path / "module.py").write_text(f"def answer():\n    return {answer}\n")
        compiling._cache_folder.cache_clear()
        exec(compile(path.read_text(), path, "exec"), names := {"__name__": "__main__"})
        return compiling.loop(names["answer"])

    return load


def test_an_edit_or_an_upgrade_moves_the_cache_and_the_users_own_setting_stays(module, monkeypatch, tmp_path):
    before, first, edited = numba.config.CACHE_DIR, module(1), module(2)
    monkeypatch.setattr(numba, "__version__", "99")
    paths = {each.stats.cache_path for each in (first, edited, module(2))}
    assert len(paths) == 3 and all(path.startswith(str(tmp_path / "cache")) for path in paths)
    assert before == numba.config.CACHE_DIR


def test_loops_run_where_nothing_is_writable(module, monkeypatch, tmp_path):
    monkeypatch.setattr(compiling, "writable_cache", lambda: None)
    assert module(3)() == 3 and [path.name for path in tmp_path.iterdir()] == ["module.py"]
