import copy
import io
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torchmetrics import ClasswiseWrapper, MetricCollection, MetricTracker

import streammetrics as sm
from streammetrics.accumulators.base import tally_of
from streammetrics.accumulators.mergeable import like, settings_of
from streammetrics.integrations import device_batches, device_counts, torch_stream
from streammetrics.integrations.device_counts import DeviceCounts, edges_as
from streammetrics.integrations.torch import TorchMetric, all_reduce, checkpoint_planner
from tests.stored import torch_model
from tests.support import KINDS, ROOT, assert_close, binary, blank, cells, draw, filled, free_port

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=GPU)]
Y, S = map(torch.tensor, draw())
WHOLE = binary(Y, S)


def by_tensors(template, device, y, s, sample_weight=None, mask=None):
    """The accelerator's path, whatever the device."""
    metric = TorchMetric(template, "count")
    for _ in range(2):
        tensors = [
            v if v is None else torch.as_tensor(v, device=device)
            for v in (y, s, sample_weight, mask)
        ]
        metric.stream.update_on_device(*tensors)
    return metric


def by_kernels(template, y, s, **keywords):
    """The host's path, on the grid as the accelerator's is."""
    binned = like(template, tally_of(template).retuned(replace(settings_of(template), exact=False)))
    return filled(filled(binned, y, s, **keywords), y, s, **keywords)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_two_paths_give_equal_counts(kind, device):
    y, s = draw(kind, 2000)
    s = np.where(s > 0.8, 0.7, s.round(2)).astype(np.float32)
    y[::7], s[5], s[7] = 255, np.nan, np.nan
    y[9], shown, w = 8, np.arange(2000) % 11 > 0, np.linspace(-0.01, 2, 2000)
    template = blank(kind, thresholds=[0.7], ignore_label=255, on_invalid="skip")
    assert by_tensors(template, device, y, s, mask=shown).local == by_kernels(
        template, y, s, mask=shown
    )
    assert_close(
        by_tensors(template, device, y, s, w).local, by_kernels(template, y, s, sample_weight=w)
    )


@pytest.mark.parametrize("device", DEVICES)
def test_the_two_paths_on_other_layouts(device):
    rng = np.random.default_rng(0)
    y, s = draw("multiclass", 60)
    images = rng.integers(3, size=(4, 5, 6)), rng.normal(size=(4, 3, 5, 6))
    for template, rows, keywords in [
        (blank("multiclass"), images, {"mask": [True, False, True, True]}),
        (blank("multiclass", ignore_label=1), (np.eye(3)[y], s), {}),
        (sm.MulticlassMetrics([30, 10, 20]), (np.array([30, 10, 20])[y], s), {}),
        (sm.MulticlassMetrics(1100), (y, rng.random((60, 1100))), {"mask": y > 0}),
        (blank("multilabel"), (images[1] > 0, images[1] ** 3), {"mask": images[1] < 1}),
        (sm.BinaryMetrics(pos_label=2), (images[0], images[1][:, :1]), {}),
        (sm.BinaryMetrics(), (np.zeros(0), np.zeros(0)), {}),
    ]:
        assert by_tensors(template, device, *rows, **keywords).local == by_kernels(
            template, *rows, **keywords
        )
    template = blank("multiclass", from_logits=True)
    assert_close(by_tensors(template, device, *images).local, by_kernels(template, *images))


def test_float32_edges_bin_float32_scores_as_float64_edges_do():
    edges = sm.BinaryMetrics(thresholds=[0.1, 0.7]).bins.edges
    at = torch.tensor(edges).float()
    scores = torch.cat([at, at.nextafter(-at.abs() - 1), at.nextafter(at.abs() + 1)])
    found = torch.bucketize(scores, edges_as(edges, torch.float32), right=True)
    np.testing.assert_array_equal(
        found, np.searchsorted(edges, scores.double().numpy(), side="right")
    )


@pytest.mark.parametrize("kind", KINDS)
def test_an_update_on_a_device_never_reads_a_value(kind):
    """Meta tensors have no values, so anything that would wait for the host raises."""
    y, s = (torch.tensor(a).to("meta") for a in draw(kind))
    for on_invalid in ("raise", "skip"):
        metric = TorchMetric(blank(kind, ignore_label=9, from_logits=True, on_invalid=on_invalid))
        with torch.inference_mode():
            metric.update(s, y)
            metric.update(torch.cat([s] * 600), torch.cat([y] * 600))
        metric.stream.update_on_device(y, s, *[torch.ones(500, device="meta")] * 2)
        assert list(metric.stream.devices) == [torch.device("meta")]


@GPU
def test_an_update_on_a_gpu_never_synchronises():
    counts, y, s = DeviceCounts(settings_of(WHOLE), torch.device("cuda")), Y.cuda(), S.cuda()
    torch.cuda.set_sync_debug_mode("error")
    try:
        counts.update(y, s, None, None)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert counts.to_host()[0].rows == 500


@pytest.mark.parametrize("device", DEVICES)
def test_a_bad_batch_on_a_device_is_dropped_whole_and_raises_at_the_next_read(device):
    metric = by_tensors(sm.BinaryMetrics(), device, Y, S)
    metric.stream.update_on_device(Y.to(device), S.where(S < 0.9, torch.nan).to(device), 2.0, None)
    with pytest.raises(ValueError, match="1 with a NaN score"):
        metric.compute()
    assert metric.local == WHOLE + WHOLE


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", KINDS)
def test_parked_batches_are_as_exact_as_the_hosts(kind, device, monkeypatch):
    monkeypatch.setattr(device_batches, "_BATCHES_PER_BULK", 3)
    y, s = draw(kind)
    metric, buffer = TorchMetric(blank(kind)), torch.tensor(s[:50], device=device)
    for start in range(0, 500, 50):
        buffer.copy_(torch.tensor(s[start : start + 50] + 700))  # A loop that reuses its memory.
        metric.stream.add(torch.tensor(y[start : start + 50], device=device), buffer, None, None)
    assert 0 < metric.stream.host.count < 500
    assert cells(metric.local) == cells(filled(blank(kind), y, s + 700))


@pytest.mark.parametrize("on_invalid", ["raise", "skip"])
@pytest.mark.parametrize("path", ["add", "update_on_device"])
def test_a_nan_in_the_mask_refuses_the_batch_on_every_path(path, on_invalid):
    metric, mask = TorchMetric(blank("binary", on_invalid=on_invalid)), S.where(S < 0.9, torch.nan)
    with pytest.raises(ValueError, match="mask is missing"):
        metric.update(S, Y, mask=mask)
    for shown in (mask, None):
        getattr(metric.stream, path)(Y, S, None, shown)
    with pytest.raises(ValueError, match="dropped whole.*mask"):
        metric.compute()
    assert metric.local == WHOLE


def test_a_device_without_float64_loses_no_row(monkeypatch):
    for module in (device_counts, torch_stream):
        monkeypatch.setattr(module, "real_on", lambda device: torch.float32)
    metric, ones = TorchMetric(sm.BinaryMetrics()), torch.ones(1 << 22)
    for weights in [None] * 5 + [ones] * 5:
        metric.stream.add(ones.bool(), ones, weights, None)
    assert metric.local.positives == 10 << 22


def test_a_small_step_on_a_device_is_two_operations():
    seen = []

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
            seen.append(str(operation))
            return operation(*arguments, **keywords or {})

    metric, s, y = TorchMetric(sm.BinaryMetrics()), S.to("meta"), Y.to("meta")
    with Counting():
        metric.update(s, y)
    assert [name for name in seen if "detach" not in name] == ["aten.clone.default"] * 2
    with pytest.raises(ValueError, match="one score per label"):
        metric.update(s, y[1:])


def test_uploads_from_memory_that_is_then_freed_are_safe():
    blocking = []

    class Watching(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            if function is torch.Tensor.to and "non_blocking" in (keywords or {}):
                blocking.append(not keywords["non_blocking"])
            return function(*arguments, **keywords or {})

    with Watching():
        DeviceCounts(settings_of(WHOLE), torch.device("meta")).update(Y, S, [1.0] * 500, None)
    assert set(blocking) == {True}


def test_the_device_path_keeps_top_scores_and_the_bare_matrix():
    y, s = draw("multiclass")
    found, expected = (
        by_tensors(blank("multiclass"), "cpu", y, s).local,
        by_kernels(blank("multiclass"), y, s),
    )
    assert sm.from_bytes(found.to_bytes()).calibration_error() == expected.calibration_error()
    matrix = blank("multiclass", curves=False)
    found = sm.from_bytes(by_tensors(matrix, "cpu", y, s).local.to_bytes())
    assert found == by_kernels(matrix, y, s.argmax(1))


def test_large_batches_of_predicted_classes_on_a_device():
    y, metric = (
        torch.randint(3, (2, 512, 512)),
        TorchMetric(blank("multiclass", curves=False), "iou"),
    )
    metric.stream.add(y, y.float(), None, None)
    assert metric.local.accuracy() == 1


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("case", ["format 1", "always exact"])
def test_the_planner_loads_distributed_checkpoints_of_any_size(case, tmp_path):
    from torch.distributed import checkpoint

    saved, restored = torch_model(), torch_model()
    state = torch.load(ROOT / "tests" / "format_1" / "checkpoint.pt")
    if case == "always exact":
        saved, restored = (
            torch.nn.ModuleDict({"f1": TorchMetric(blank("binary", exact=True))}) for _ in "ab"
        )
        filled(saved["f1"], S, Y).persistent(True)
        restored["f1"].persistent(True)
        state = saved.state_dict()
    checkpoint.save(state, checkpoint_id=tmp_path)
    restored["f1"].reset()
    checkpoint.load(
        state := restored.state_dict(), checkpoint_id=tmp_path, planner=checkpoint_planner()
    )
    restored.load_state_dict(state)
    assert restored["f1"].local == saved["f1"].local


def test_per_class_results_and_plots():
    y, s = map(torch.tensor, draw("multiclass"))
    metric = filled(TorchMetric(blank("multiclass"), "f1@average=none"), s, y)
    assert metric.compute().tolist() == metric.local.f1(None).tolist()
    named = ClasswiseWrapper(
        TorchMetric(blank("multiclass"), "roc_auc@average=none"), list("abc"), "auc_"
    )
    assert named(s, y)["auc_b"] == metric.local[1].roc_auc()
    ax = Figure().subplots()
    assert metric.plot(ax=ax)[1] is ax
    assert [line.get_ydata()[0] for line in ax.lines] == metric.compute().tolist()


@pytest.mark.parametrize("call", ["update", "forward"])
def test_under_torch_compile(call):
    metric = TorchMetric(sm.BinaryMetrics())

    @torch.compile(backend="aot_eager")
    def step(logits, y):
        getattr(metric, call)(logits.sigmoid(), y)
        return logits.sum()

    logits = S.logit().requires_grad_()
    for rows in torch.arange(500).split(60):
        step(logits[rows], Y[rows]).backward()
    assert (metric.local.count, metric.compute().item()) == (500, WHOLE.roc_auc())


@pytest.mark.parametrize(
    ("template", "keywords"),
    [
        (sm.BinaryMetrics(), {}),
        (sm.MulticlassMetrics(3, from_logits=True), {}),
        (sm.Segments(sm.Window(sm.BinaryMetrics())), {"key": "a", "time": 1e9}),
    ],
)
def test_an_accumulator_stays_out_of_a_compiled_graph(template, keywords):
    compiled, eager, graphs = template.empty(), template.empty(), []
    torch.compiler.reset()

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def step(y, logits):
        compiled.update(y, 2 * logits, **keywords)

    for rows in torch.arange(500).split(50):
        logits = S[rows, None] * torch.arange(3) if hasattr(template, "classes") else S[rows]
        step(Y[rows], logits)
        eager.update(Y[rows], 2 * logits, **keywords)
    assert (compiled.to_bytes(), len(graphs)) == (eager.to_bytes(), 1)


def test_arrays_that_a_compiled_function_made_can_wait_in_the_buffer():
    metrics = binary(Y, S)
    torch.compile(lambda y, s: metrics.update(y, s), backend="eager")(Y.numpy(), S.numpy())
    assert metrics == WHOLE + WHOLE


def test_under_torch_jit_trace():
    metrics = binary(Y, S)
    torch.jit.trace(lambda y, s: metrics.update(y, s) or 2 * s, (Y, S), check_trace=False)
    assert metrics == WHOLE + WHOLE


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("scale", "counts_on_device"), [(1e-3, False), (100, True)])
def test_a_device_counts_only_once_the_host_is_on_the_grid(device, scale, counts_on_device):
    rng, metric, host = np.random.default_rng(0), TorchMetric(blank("binary")), blank("binary")
    for _ in range(3):
        y = rng.random(300_000) < 0.3
        s = rng.normal(7 + scale * y, scale).astype(np.float32)
        metric.stream.add(
            torch.tensor(y, device=device), torch.tensor(s, device=device), None, None
        )
        used = bool(metric.stream.devices)
        assert cells(metric.local) == cells(filled(host, y, s))
    assert used == counts_on_device


def test_counts_from_a_device_are_binned_and_say_so():
    metric = by_tensors(sm.BinaryMetrics(), "cpu", Y, S + 700)
    assert not metric.local.is_exact
    with pytest.warns(sm.BinningWarning):
        metric.local.compute()


def test_compute_is_one_scalar_tensor():
    for readout, expected in [
        ("f1", WHOLE.confusion().f1),
        (lambda m: m.roc_auc(0.1), WHOLE.roc_auc(0.1)),
    ]:
        value = filled(TorchMetric(sm.BinaryMetrics(), readout), S, Y).compute()
        assert (value.shape, value.item()) == ((), expected)
    with pytest.raises(ValueError, match="not a read-out"):
        TorchMetric(sm.BinaryMetrics(), "auroc")


def test_forward_returns_the_batch_value_keeps_the_state_and_survives_a_bad_batch():
    metric = filled(TorchMetric(sm.BinaryMetrics()), S[:100], Y[:100])
    assert metric(S[100:], Y[100:]).item() == binary(Y[100:], S[100:]).roc_auc()
    with pytest.raises(ValueError, match="nan"):
        metric(S * torch.nan, Y)
    assert metric.local == WHOLE
    assert metric.local.is_exact


def test_a_collection_shares_only_equal_streams_and_counts_each_batch_once():
    templates = {
        "roc_auc": blank("binary"),
        "f1": blank("binary"),
        "recall": blank("binary", ignore_label=9),
    }
    members = {name: TorchMetric(template, name) for name, template in templates.items()}
    members["count"] = filled(TorchMetric(blank("binary"), "count"), S[:7], Y[:7])
    collection = MetricCollection(members)
    for epoch in range(2):
        collection.update(S[:100], Y[:100])
        collection(S[100:200], Y[100:200])
        assert collection["f1"].local.count == 200  # Indexing copies the shared state.
        collection(S[200:300], Y[200:300])
        collection(S[300:400], Y[300:400])
        collection.update(S[400:], Y[400:])
        assert sorted(map(sorted, collection.compute_groups.values())) == [
            ["count"],
            ["f1", "roc_auc"],
            ["recall"],
        ]
        expected = {name: WHOLE.compute()[name] for name in members} | {
            "count": 500 if epoch else 507
        }
        assert {name: value.item() for name, value in collection.compute().items()} == expected
        assert collection.clone().compute() == collection.compute()
        collection.reset()


def test_casts_of_the_model_leave_the_counts_alone():
    metric = filled(TorchMetric(sm.BinaryMetrics()), S, Y, sample_weight=S)
    model = torch.nn.ModuleList([torch.nn.Linear(1, 1), metric])
    model.half().to(torch.bfloat16).to("cpu")
    for twin in (metric, copy.deepcopy(metric), pickle.loads(pickle.dumps(metric))):
        assert twin.local == binary(Y, S, S)


@pytest.mark.parametrize("persistent", [False, True])
def test_checkpoints_load_with_weights_only(persistent):
    model, restored = (torch.nn.ModuleList([TorchMetric(sm.BinaryMetrics())]) for _ in range(2))
    filled(model[0], S, Y).persistent(persistent)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert restored[0].local == (WHOLE if persistent else WHOLE.empty())


def test_all_reduce_without_a_process_group():
    assert all_reduce(WHOLE) == WHOLE
    assert all_reduce(WHOLE) is not WHOLE


def on_two_ranks(*arguments):
    launch = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    done = subprocess.run(
        [sys.executable, "-m", *launch, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=ROOT,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr[-6000:]
    return done.stdout


@pytest.mark.parametrize(
    "backend",
    [
        "gloo",
        pytest.param(
            "nccl", marks=pytest.mark.skipif(torch.cuda.device_count() < 2, reason="no GPU pair")
        ),
    ],
)
def test_two_ranks(backend, tmp_path):
    assert on_two_ranks("-m", "tests.ranks", backend, tmp_path).count("all checks passed") == 2


def test_the_samplers_padding_is_masked():
    assert "1001 rows; the same as in one process: True" in on_two_ranks("examples/ddp.py")


def test_lightning_fits_and_resumes_on_two_processes(tmp_path):
    assert on_two_ranks("-m", "tests.lightning_ranks", tmp_path).count("all checks passed") == 2


def test_merge_state_and_tracking():
    a, b = (filled(TorchMetric(sm.BinaryMetrics()), S[i::2], Y[i::2]) for i in range(2))
    a.merge_state(b)
    assert a.local == WHOLE
    tracker = MetricTracker(TorchMetric(sm.BinaryMetrics(), "brier"))
    for scores in (S, 1 - S):
        tracker.increment()
        tracker.update(scores, Y)
    assert tracker.best_metric() == pytest.approx(WHOLE.brier())


def _unaligned(tensor):
    memory = bytearray(b"\0" + tensor.numpy().tobytes())
    return torch.frombuffer(memory, dtype=tensor.dtype, offset=1)


TENSOR_FORMS = {
    "plain": lambda y, s: (y, s),
    "with a gradient": lambda y, s: (y.float(), s.requires_grad_()),
    "booleans and doubles": lambda y, s: (y.bool(), s.double()),
    "short integers": lambda y, s: (y.short(), s),
    "an offset": lambda y, s: (y[3:], s[3:]),
    "every other row": lambda y, s: (y[::2], s[::2]),
    "one score for all": lambda y, s: (y, s[:1].expand(len(y))),
    "lazily negated": lambda y, s: (y, torch._neg_view(s)),
    "unaligned": lambda y, s: (_unaligned(y), _unaligned(s)),
    "empty": lambda y, s: (y[:0], s[:0]),
}


@pytest.mark.parametrize("exact", [None, False])
@pytest.mark.parametrize("form", TENSOR_FORMS.values(), ids=TENSOR_FORMS)
def test_small_tensors_count_as_their_values_do(form, exact):
    """After the first batches, the kernels read them by address."""
    y, s = draw(rows=4000)
    ours, listed = sm.BinaryMetrics(exact=exact), sm.BinaryMetrics(exact=exact)
    for batch in zip(
        torch.tensor(y).long().split(200), torch.tensor(s).float().split(200), strict=True
    ):
        labels, scores = form(*batch)
        ours.update(labels, scores)
        listed.update(labels.tolist(), scores.tolist())
    assert ours.to_bytes() == listed.to_bytes()


@pytest.mark.parametrize("exact", [None, False])
def test_small_tensors_are_checked_too(exact):
    metrics, y, s = sm.BinaryMetrics(exact=exact), torch.arange(300) % 2, torch.rand(300)
    for _ in range(12):
        metrics.update(y, s)
    for labels, scores, cause in [
        (y + 1, s, r"y_true\[1\] is 2"),
        (y, s / s * 0 / 0, r"y_score\[0\] is nan"),
        (y[1:], s, "one score per label"),
    ]:
        with pytest.raises(ValueError, match=cause):
            metrics.update(labels, scores)
    with pytest.raises(NotImplementedError, match="meta"):
        metrics.update(y.to("meta"), s.to("meta"))
    assert metrics.count == 3600
