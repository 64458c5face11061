import doctest
import inspect
import pickle
import re
import subprocess
import sys

import pytest
from sklearn.tree import DecisionTreeClassifier

import labelkit as lk
from benchmarks.sweep_cases import CASES
from labelkit.cli.app import app


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_import_and_help_load_no_heavy_package():
    result = run_python(
        "import sys, labelkit\n"
        "from labelkit.cli.app import app\n"
        "app(['audit', '--help'], standalone_mode=False)\n"
        "print('loaded:', sorted({'pandas', 'sklearn', 'torch', 'numpy'} & set(sys.modules)))"
    )
    assert "--features" in result.stdout
    assert result.stdout.endswith("loaded: []\n")


@pytest.mark.parametrize("name", lk.__all__)
def test_public_name_has_passing_doctest(name, tmp_path, monkeypatch, request):
    if name == "embed":
        request.getfixturevalue("english")
    monkeypatch.chdir(tmp_path)
    public = getattr(lk, name)
    assert "Examples:" in public.__doc__
    assert "Returns:" in public.__doc__ or not inspect.isfunction(public)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for examples in doctest.DocTestFinder().find(public, name, globs={}):
        runner.run(examples)
    assert runner.tries
    assert not runner.failures


RESULTS = {
    "annotations": lambda X, y: lk.Annotations.from_wide(y.to_frame()),
    "evaluation": lambda X, y: lk.evaluate(y.mask(X["a"] > 3, "bee"), y, X),
    "shift": lambda X, y: lk.compare_samples(X[:150], X[150:]),
    "split": lambda X, y: lk.split(X),
    "lift": lambda X, y: lk.lift_slice(DecisionTreeClassifier(), X, y, lk.find_slices(X, X["a"] > 3).iloc[0]),
    "curve": lk.learning_curve,
    "crowd": lambda X, y: lk.simulate_crowd(y, [0.8] * 3),
    "model": lambda X, y: lk.CrowdTeacher(epochs=1).fit(X, y),
}


@pytest.mark.parametrize("name", RESULTS)
def test_result_pickles_and_documents_public_attributes(name, blobs):
    result = RESULTS[name](*blobs)
    labelkit_classes = [cls for cls in type(result).__mro__ if cls.__module__.startswith("labelkit")]
    documented = set(
        re.findall(r"^\s+(\w+):", "\n".join(cls.__doc__ or "" for cls in labelkit_classes), re.MULTILINE)
    )
    public_names = {
        name for owner in (result, *labelkit_classes) for name in vars(owner) if not name.startswith("_")
    }
    assert {
        name for name in public_names - documented if not inspect.getdoc(getattr(type(result), name, None))
    } <= {
        "feature_names_in_"  # scikit-learn's
    }
    values = {
        name: repr(getattr(result, name)) for name in public_names if not callable(getattr(result, name))
    }
    copy = pickle.loads(pickle.dumps(result))
    assert {name: repr(getattr(copy, name)) for name in values} == values


def test_audit_does_not_import_pandera_for_valid_votes(tmp_path, blob_votes):
    blob_votes.to_csv(tmp_path / "votes.csv", index=False)
    result = run_python(
        f"import sys, labelkit as lk; lk.audit({str(tmp_path)!r}).save({str(tmp_path / 'out')!r})\n"
        "print('pandera' in sys.modules)"
    )
    assert result.stdout == "False\n", result.stderr


def test_sweep_benchmark_covers_every_function_and_command():
    functions = {name for name in lk.__all__ if inspect.isfunction(getattr(lk, name))} - {"show_progress"}
    functions -= {"assume_date_order"}
    functions -= {"embed"}  # benchmarks/encoders.py times it, with a cold cache
    assert functions <= {name.split()[0] for name in CASES}
    commands = {f"labelkit {command.callback.__name__}" for command in app.registered_commands}
    assert commands <= set(CASES)


def test_missing_extra_prints_install_command():
    result = run_python(
        "import sys\n"
        "class Absent:\n"
        "    def find_spec(name, *_):\n"
        "        if name == 'torch': raise ModuleNotFoundError(name=name)\n"
        "sys.meta_path.insert(0, Absent)\n"
        "from labelkit.cli.app import app\n"
        "app(['train', 'a.csv', '--features', 'b.csv', '--out', 'model'])"
    )
    assert result.returncode == 2
    assert 'pip install ".[train]"' in result.stderr
    assert "Traceback" not in result.stderr


def test_train_command_writes_nothing_to_stderr_and_does_not_import_triton(tmp_path, blobs):
    features, labels = blobs
    features.to_csv(tmp_path / "features.csv")
    labels.rename("label").to_csv(tmp_path / "labels.csv")
    arguments = [
        "train",
        tmp_path / "labels.csv",
        "--features",
        tmp_path / "features.csv",
        "--out",
        tmp_path / "model",
    ]
    result = run_python(
        "import atexit, sys\n"
        "from labelkit.__main__ import main\n"
        "atexit.register(lambda: print('triton' in sys.modules))\n"
        f"sys.argv[1:] = {list(map(str, arguments))}\n"
        "main()"
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.endswith("False\n")


def test_public_signatures_can_be_inspected():
    """`inspect.signature` evaluates annotations, and so fails on a name imported under `TYPE_CHECKING`."""
    for value in (getattr(lk, name) for name in lk.__all__):
        methods = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
        functions = [method for name, method in methods if name == "__init__" or not name.startswith("_")]
        for function in [value] if inspect.isfunction(value) else functions:
            inspect.signature(function)
