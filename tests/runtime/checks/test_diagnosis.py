import json

from boxtrail import vendors
from boxtrail.runtime.checks.diagnosis import diagnose


def test_broken_packages_are_named_and_fail_the_command(cli, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os, signal; os.kill(os.getpid(), signal.SIGKILL)")
    (tmp_path / "ultralytics.py").write_text("raise ImportError('libGL.so.1 is missing')")
    result = cli("doctor", "--json")
    report = json.loads(result.stdout)
    assert report["engines"]["openvino"]["works"] and "fp32" in report["engines"]["openvino"]["summary"]
    assert report["video"]["works"] and list(report["gpu_engines"]) == ["tensorrt", "torch", "onnxruntime"]
    assert "libGL.so.1 is missing" in report["export"]["summary"]
    assert result.returncode == 1
    assert result.stderr == "error: onnxruntime does not work; export does not work\n"


def test_missing_extras_are_no_problem_but_an_unwritable_cache_is(monkeypatch, tmp_path):
    monkeypatch.setattr(vendors, "is_installed", lambda package: package not in ("onnxruntime", "torch"))
    (tmp_path / "file").touch()
    monkeypatch.setenv("BOXTRAIL_CACHE", str(tmp_path / "file" / "cache"))
    found = diagnose()
    assert found.packages["torch"] is None
    assert 'pip install ".[onnxruntime]"' in found.engines["onnxruntime"].summary
    assert 'pip install ".[export]"' in found.export.summary
    (problem,) = found.problems
    assert "BOXTRAIL_CACHE" in problem
