"""A real cluster of two worker processes. One file, so that the tests share it."""

import json
import os
import signal
from contextlib import suppress

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from pandas.testing import assert_frame_equal

import labelkit as lk
from labelkit.distributed import shards
from labelkit.distributed.cluster import connect
from tests.support import build_long_table, run, sample_truth, simulate_probabilities

pytestmark = [pytest.mark.usefixtures("client"), pytest.mark.xdist_group("cluster")]

TRUTH = sample_truth(1_500, 3)
NAMES = np.array(["ant", "bee", "cat"])
# Shuffled, so that each item's votes lie in several partitions.
VOTES = lk.simulate_crowd(pd.Series(NAMES[TRUTH]), np.linspace(0.35, 0.9, 12), 4).votes.sample(
    frac=1, random_state=0, ignore_index=True
)
GIVEN, PROBABILITIES = lk.add_label_noise(TRUTH, 0.2), pd.DataFrame(simulate_probabilities(TRUTH))


def assert_tables_equal(on_dask, in_memory):
    """Rows come in any order, and Dask has its own string type."""
    actual, expected = (
        pd.DataFrame(table).sort_index().reset_index(drop=False, names="id") for table in (on_dask, in_memory)
    )
    assert list(actual.columns) == list(expected.columns)
    for name, column in expected.items():
        if column.dtype.kind == "f":
            np.testing.assert_allclose(actual[name].astype(float), column, atol=1e-9, err_msg=str(name))
        else:
            assert actual[name].dropna().to_dict() == column.dropna().to_dict(), name


@pytest.mark.parametrize("method", ["majority", "dawid-skene", "auto"])
def test_consensus_matches_memory(method, tmp_path):
    gold = pd.Series(NAMES[TRUTH])[::20]
    votes = pd.concat(
        [VOTES, VOTES[:50].assign(label="ant"), build_long_table((-1, 0, None))], ignore_index=True
    )
    actual, expected = (lk.aggregate(table, method, gold=gold) for table in (dd.from_pandas(votes, 3), votes))
    assert isinstance(actual.labels, dd.Series)
    assert_tables_equal(actual.table.compute(), pd.concat([expected.labels, expected.certainty], axis=1))
    assert_tables_equal(actual.probabilities.compute(), expected.probabilities)
    assert_tables_equal(actual.annotators, expected.annotators)
    assert_tables_equal(actual.priors, expected.priors)
    assert (actual.n_iter, actual.error_rate) == (expected.n_iter, pytest.approx(expected.error_rate))
    actual.to_parquet(tmp_path)
    assert_tables_equal(
        pd.read_parquet(tmp_path / "probabilities.parquet").set_index("item"), expected.probabilities
    )


def test_previous_matches_memory_and_warns_of_similar_classes():
    halves = VOTES[VOTES["item"] < 700], VOTES[VOTES["item"] >= 700].replace({"label": {"bee": "Ant"}})
    with pytest.warns(lk.InputWarning, match="differ only in case"):
        actual = lk.aggregate(
            dd.from_pandas(halves[1], 2), previous=lk.aggregate(dd.from_pandas(halves[0], 2))
        )
    with pytest.warns(lk.InputWarning, match="differ only in case"):
        expected = lk.aggregate(halves[1], previous=lk.aggregate(halves[0]))
    assert isinstance(actual, lk.Consensus)
    assert_tables_equal(actual.certainty.compute(), expected.certainty)
    assert actual.error_range == pytest.approx(expected.error_range)


@pytest.mark.parametrize("policy", ["auto", "drop", "relabel"])
def test_policies_match_memory(policy):
    """The last class has few rows, and all of them look wrong."""
    given = GIVEN.mask((GIVEN == 2) & ((TRUTH == 2) | (TRUTH.index > 200)), 0)
    inputs = da.from_array(given.to_numpy(), 100), da.from_array(PROBABILITIES.to_numpy(), (100, 3))
    actual, expected = (
        lk.find_label_issues(*pair, method="prune_by_class") for pair in (inputs, (given, PROBABILITIES))
    )
    assert_frame_equal(actual.by_class, expected.by_class)
    assert_tables_equal(actual.ranked, expected.ranked)
    actual, expected = lk.apply_policy(actual, policy), lk.apply_policy(expected, policy)
    assert_tables_equal(actual.table.compute(), expected.table)
    assert_tables_equal(actual.labels.compute(), expected.labels)
    assert actual.explanation == expected.explanation


def test_random_gold_matches_memory():
    order = lk.aggregate(VOTES, "majority").spot_check.index[:100]
    random_gold = pd.Series(NAMES[TRUTH])[order].mask(order == order[3])
    actual, expected = (
        lk.aggregate(votes, random_gold=random_gold) for votes in (dd.from_pandas(VOTES, 2), VOTES)
    )
    assert actual.error_range == pytest.approx(expected.error_range)
    assert_tables_equal(actual.shares, expected.shares)
    assert_tables_equal(actual.annotators, expected.annotators)
    assert actual.spot_check.index.tolist() == expected.spot_check.index.tolist()


def test_aggregate_accepts_empty_partitions_and_gold_only_class():
    votes = build_long_table(("a", "x", 1), ("a", "y", 1), ("b", "x", 2), ("b", "y", 2), ("c", "y", 2))
    with pytest.warns(lk.InputWarning, match="Only the gold labels use 0"):
        actual = lk.aggregate(dd.from_pandas(votes, 5), "majority", gold={"c": 0})
    assert actual.labels.compute().to_dict() == {"a": 1, "b": 2, "c": 0}


def test_wide_array_matches_memory():
    wide = (
        VOTES.assign(label=VOTES["label"].factorize()[0]).pivot(index="item", columns="annotator").to_numpy()
    )
    actual = lk.aggregate(da.from_array(wide, chunks=(400, 5)), "majority").probabilities.compute()
    assert_tables_equal(actual, lk.aggregate(lk.Annotations.from_wide(wide), "majority").probabilities)


@pytest.mark.parametrize(
    "method", ["auto", "confident_joint", "prune_by_class", "prune_by_noise_rate", "both"]
)
def test_label_issues_match_memory(method):
    inputs = da.from_array(GIVEN.to_numpy(), 700), da.from_array(PROBABILITIES.to_numpy(), (400, 2))
    actual = lk.find_label_issues(*inputs, method=method, gold={3: 0})
    expected = lk.find_label_issues(GIVEN, PROBABILITIES, method=method, gold={3: 0})
    assert_frame_equal(actual.table.compute(), expected.table, atol=1e-5)
    assert_frame_equal(actual.joint, expected.joint)
    assert actual.n_flagged == expected.n_flagged
    assert actual.error_range == pytest.approx(expected.error_range)


@pytest.mark.parametrize("shuffled", [False, True])
def test_tables_are_matched_by_id_and_class_name(shuffled, tmp_path):
    ids = "id-" + TRUTH.index.astype(str)
    labels = pd.Series(NAMES[GIVEN], ids).mask(TRUTH.index < 520)  # one partition has no label at all
    table = PROBABILITIES.set_axis(ids).set_axis(NAMES, axis=1).iloc[:, ::-1]
    rows = table.sample(frac=1, random_state=0) if shuffled else table
    inputs = (dd.from_pandas(values, 3, sort=False) for values in (labels, rows))
    actual = lk.find_label_issues(*inputs, method="prune_by_noise_rate")
    actual.to_parquet(tmp_path)
    expected = lk.find_label_issues(labels, table, method="prune_by_noise_rate")
    assert_tables_equal(pd.read_parquet(tmp_path / "issues.parquet").set_index("item"), expected.table)
    assert actual.notes == expected.notes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda votes: lk.aggregate(votes, "crowdlab"), "does not run on Dask"),
        (lambda votes: lk.aggregate(votes, features=np.eye(3)), "cannot use 'features'"),
        (lambda votes: lk.aggregate(votes.drop(columns="label")), "one column named 'label'"),
        (lambda votes: lk.aggregate(votes[votes["item"] < 0]), "no votes"),
        (lambda votes: lk.aggregate(votes, gold={"x": "ant"}), "No gold id"),
        (lambda _: lk.find_label_issues(GIVEN.to_numpy(), da.ones((1_500, 3))), "do not sum to 1"),
        (lambda _: lk.find_label_issues(GIVEN.to_numpy(), da.ones((9, 3))), "row for row"),
    ],
)
def test_invalid_input_raises_input_error(call, message):
    with pytest.raises(lk.InputError, match=message):
        call(dd.from_pandas(VOTES, 2))


def write_parquet(directory):
    for index in range(3):
        VOTES[index::3].to_parquet(directory / f"{index}.parquet", index=False, row_group_size=500)


def write_inconsistent_csv(directory):
    votes = VOTES.assign(annotator="ann" + VOTES["annotator"].astype(str))
    votes["gold"] = np.where(votes["item"] < 40, NAMES[TRUTH[votes["item"]]], "")
    votes[:4000].to_csv(directory / "a.csv", index=False)
    uppercased = votes[4000:].assign(
        label=votes["label"].str.upper(), annotator=votes["annotator"].str.title()
    )
    extra = build_long_table(("x-1", "ann1", "ant"), ("x-2", "ann1", ""))
    pd.concat([uppercased, extra]).rename(columns={"item": "Task"}).to_csv(
        directory / "b.csv", sep=";", index=False
    )


@pytest.mark.parametrize(("write", "method"), [(write_parquet, "auto"), (write_inconsistent_csv, "majority")])
def test_audit_command_matches_memory(write, method, client, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MAX_SHARD_ROWS", 1_000)
    write(tmp_path)
    expected, output_directory = lk.audit(tmp_path, method=method), tmp_path / "out"
    for _ in range(1 + (method == "auto")):  # an earlier result is replaced, and is not read as votes
        result = run(
            "audit",
            tmp_path,
            "--method",
            method,
            "--cluster",
            client.scheduler.address,
            "--out",
            output_directory,
        )
        assert result.exit_code == 0, result.output
    for name in ("items", "curated"):
        assert_tables_equal(
            pd.read_parquet(output_directory / f"{name}.parquet").set_index("item"), getattr(expected, name)
        )
    summary = json.loads((output_directory / "summary.json").read_text())
    for key in ("votes", "items", "gold", "tied", "flagged", "relabelled", "skipped", "verdicts"):
        assert summary[key] == expected.summary[key]
    assert_frame_equal(
        pd.DataFrame(summary["agreement"]), pd.DataFrame(expected.summary["agreement"]), atol=1e-9
    )
    assert (
        f'"id":"{expected.flags.table["error_probability"].idxmax()}"'
        in (output_directory / "report.html").read_text()
    )


def test_local_cluster_listens_on_loopback_with_tls_only(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    sockets = [socket for process in processes for socket in process.net_connections()]
    listening = {
        f"tls://{socket.laddr.ip}:{socket.laddr.port}" for socket in sockets if socket.status == "LISTEN"
    }
    workers = client.scheduler_info()["workers"]
    assert listening == {
        client.scheduler.address,
        *workers,
        *(worker["nanny"] for worker in workers.values()),
    }
    assert all(address.startswith("tls://127.0.0.1:") for address in listening)


def test_connect_is_refused_without_temporary_key(client, monkeypatch):
    monkeypatch.setattr("labelkit.distributed.cluster._find_security", lambda address: None)
    with pytest.raises(lk.InputError, match="requires TLS credentials"), connect(client.scheduler.address):
        pass


def test_result_is_unchanged_when_worker_is_killed(client):
    """This is the last test of the module, because Dask does not always restart the worker."""
    process_id = next(iter(client.run(os.getpid).values()))

    def kill_one(steps, _):
        for step in steps:
            if step == 3:
                os.kill(process_id, signal.SIGKILL)
            yield step

    method = lk.DawidSkene(max_iter=6, tol=0)
    with lk.show_progress(kill_one):
        actual = lk.aggregate(dd.from_pandas(VOTES, 4), method).probabilities.compute()
    assert_tables_equal(actual, lk.aggregate(VOTES, method).probabilities)
    with suppress(TimeoutError):  # let a restart finish before the cluster closes
        client.wait_for_workers(2, timeout=60)
    assert process_id not in client.run(os.getpid).values()
