"""Whole jobs on a CUDA GPU, in wall time. Each runs once on a tenth of its input first, then twice in full.

python -m benchmarks.gpu [texts] [images] [training] [issues] [outliers] [memory]

The table has the faster full run; the first one may still load libraries. The encoders have the default
architectures with random weights, and the inputs are simulated. SCALE multiplies the row counts.
With ON_CPU=0, the slow comparisons with labelkit's own CPU path are skipped.
"""

import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from sklearn.preprocessing import normalize

import labelkit as lk
from benchmarks.timing import print_header, print_timing
from labelkit.encoders.selection import ENGLISH_MODEL, IMAGE_MODEL

SCALE = float(os.environ.get("SCALE", 1))
COMPARES_WITH_CPU = os.environ.get("ON_CPU") != "0"
DEVICE = "cuda"
MEMORY_LIMIT_BYTES = 600 * 10**6


def measure_job(job, *inputs, repeats=2):
    """Return the result of `job(*inputs)`, its least wall time, and details. Each call has an empty cache."""
    times = []
    torch.cuda.reset_peak_memory_stats()
    for arguments in [[values[: len(values) // 10] for values in inputs], *[inputs] * repeats]:
        with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, LABELKIT_CACHE=cache):
            start = time.perf_counter()
            result = job(*arguments)
            times.append(time.perf_counter() - start)
    details = f"first run {times[1]:.2f} s, device memory {torch.cuda.max_memory_allocated() / 1e6:,.0f} MB"
    return result, min(times[1:]), details


def compare_with_cpu(title, job, *inputs, describe):
    """Time `job` with and without the GPU, and print `describe(result)` for both."""
    result, seconds, details = measure_job(job, *inputs)
    cpu_result, cpu_seconds = result, np.nan
    if COMPARES_WITH_CPU:
        with patch("labelkit.core.device.has_cuda", return_value=False):
            cpu_result, cpu_seconds, _ = measure_job(job, *inputs, repeats=1)
    print_timing(f"{title}; own CPU path", seconds, cpu_seconds)
    print(f"  {details}, {describe(result)}" + f"; on the CPU, {describe(cpu_result)}" * COMPARES_WITH_CPU)


def compare_embeddings(title, values, directory, peer):
    vectors, seconds, details = measure_job(partial(lk.embed, encoder=directory), values)
    expected, peer_seconds, _ = measure_job(peer, values)
    print_timing(title, seconds, peer_seconds)
    cosines = (normalize(expected.astype(np.float32)) * vectors).sum(axis=1)
    print(f"  {details}, lowest cosine with the peer {cosines.min():.4f}")


def write_random_model(name, directory):
    """Save the hub's model `name` to `directory`, with random weights."""
    from huggingface_hub import snapshot_download
    from transformers import AutoConfig, AutoModel

    shutil.copytree(snapshot_download(name, allow_patterns="*.json"), directory, dirs_exist_ok=True)
    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.from_pretrained(directory)).save_pretrained(directory)


def simulate_embeddings(row_count, class_count=100, dimension_count=384):
    """Return unit vectors around class centers, labels of which a tenth are random, and the true classes."""
    rng, row_count = np.random.default_rng(0), int(SCALE * row_count)
    truth = rng.integers(class_count, size=row_count)
    vectors = rng.standard_normal((row_count, dimension_count), np.float32)
    vectors += rng.standard_normal((class_count, dimension_count), np.float32)[truth] / 4
    labels = np.where(rng.random(row_count) < 0.1, rng.integers(class_count, size=row_count), truth)
    return normalize(vectors), labels, truth


def format_f1(flagged, is_wrong):
    return f"F1 {2 * (flagged & is_wrong).sum() / (flagged.sum() + is_wrong.sum()):.4f}"


def flag_labels(vectors, labels):
    return lk.find_label_issues(labels, features=vectors).table["flagged"].to_numpy()


def simulate_texts(directory):
    from tokenizers import Tokenizer

    vocabulary = Tokenizer.from_file(str(directory / "tokenizer.json")).get_vocab()
    words = np.array(sorted(word for word in vocabulary if word.isascii() and word.isalpha()))
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice(words, count)) for count in rng.integers(5, 30, int(SCALE * 100_000))]


def write_images(directory):
    grain = np.random.default_rng(0).integers(24, size=(375, 500, 3), dtype=np.uint8)

    def write_image(index):
        colors = np.random.default_rng(index).integers(232, size=(12, 16, 3), dtype=np.uint8)
        pixels = np.asarray(Image.fromarray(colors).resize((500, 375), Image.Resampling.BILINEAR))
        Image.fromarray(pixels + grain).save(path := directory / f"{index}.jpg", quality=85)
        return str(path)

    with ThreadPoolExecutor() as executor:
        return list(executor.map(write_image, range(int(SCALE * 8_000))))


def benchmark_texts(directory):
    from sentence_transformers import SentenceTransformer

    def embed_with_peer(texts):
        return SentenceTransformer(str(directory), device=DEVICE).half().encode(texts, batch_size=1_024)

    write_random_model(ENGLISH_MODEL, directory)
    texts = simulate_texts(directory)
    compare_embeddings(
        f"{len(texts):,} texts; sentence-transformers, fp16", texts, directory, embed_with_peer
    )


def benchmark_images(directory):
    from transformers import AutoImageProcessor, AutoModel

    @torch.inference_mode()
    def embed_with_peer(paths):
        processor = AutoImageProcessor.from_pretrained(directory)
        model = AutoModel.from_pretrained(directory, dtype=torch.bfloat16).to(DEVICE)
        loader = torch.utils.data.DataLoader(
            paths,
            batch_size=64,
            num_workers=max(os.cpu_count() - 2, 1),
            collate_fn=lambda batch: (
                processor(list(map(Image.open, batch)), return_tensors="pt").pixel_values
            ),
            pin_memory=True,
            multiprocessing_context="fork",
        )
        outputs = [model(pixels.to(DEVICE, non_blocking=True).bfloat16()).pooler_output for pixels in loader]
        return torch.cat(outputs).float().cpu().numpy()

    write_random_model(IMAGE_MODEL, directory)
    paths = write_images(directory)
    compare_embeddings(f"{len(paths):,} JPEGs; DataLoader, bf16", paths, directory, embed_with_peer)


def benchmark_training(_):
    vectors, labels, truth = simulate_embeddings(300_000)
    compare_with_cpu(
        f"CrowdTeacher, {len(labels):,} rows",
        lambda vectors, labels: lk.CrowdTeacher().fit(vectors, labels).predict(vectors),
        vectors,
        labels,
        describe=lambda predictions: f"accuracy {np.mean(predictions == truth):.4f}",
    )


def benchmark_issues(_):
    vectors, labels, truth = simulate_embeddings(200_000)
    title = f"find_label_issues, {len(labels):,} rows"
    compare_with_cpu(
        title, flag_labels, vectors, labels, describe=partial(format_f1, is_wrong=labels != truth)
    )


def benchmark_outliers(_):
    def search_with_peer(vectors):
        points = torch.as_tensor(vectors, device=DEVICE)
        points = (points - points.mean(dim=0)) / points.std(dim=0)
        blocks = [torch.cdist(block, points).topk(11, largest=False).values for block in points.split(4_096)]
        return torch.cat(blocks)[:, 1:].mean(dim=1).cpu().numpy()

    vectors = simulate_embeddings(200_000)[0]
    table, seconds, details = measure_job(lk.find_outliers, vectors)
    distances, peer_seconds, _ = measure_job(search_with_peer, vectors)
    print_timing(f"find_outliers, {len(vectors):,} rows; torch.cdist", seconds, peer_seconds)
    difference = abs(table["score"] - distances / np.median(distances)).max()
    print(f"  {details}, largest difference in score {difference:.5f}")


def benchmark_memory(_):
    """Run each job once, on an input that is larger than the device memory that torch may allocate."""
    vectors, labels, truth = simulate_embeddings(500_000)
    jobs = {
        "find_outliers": lambda: f"{lk.find_outliers(vectors)['flagged'].sum()} flagged",
        "find_label_issues": lambda: format_f1(flag_labels(vectors, labels), labels != truth),
        "CrowdTeacher, 2 epochs": lambda: (
            f"accuracy {lk.CrowdTeacher(epochs=2, recipe=recipe).fit(vectors, labels).score(vectors, truth):.4f}"
        ),
    }
    recipe = lk.Recipe(batch_size=1_024)
    print(f"Input of {vectors.nbytes / 1e6:,.0f} MB; device limited to {MEMORY_LIMIT_BYTES / 1e6:,.0f} MB")
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(MEMORY_LIMIT_BYTES / torch.cuda.mem_get_info()[1])
    for name, job in jobs.items():
        torch.cuda.reset_peak_memory_stats()
        start, result = time.perf_counter(), job()
        seconds, peak_bytes = time.perf_counter() - start, torch.cuda.max_memory_allocated()
        print(f"  {name}: {seconds:.1f} s, device memory {peak_bytes / 1e6:,.0f} MB, {result}")
    torch.cuda.set_per_process_memory_fraction(1.0)


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()} with {os.cpu_count()} cores, torch {torch.__version__}")
    print_header()
    for name in sys.argv[1:] or ["texts", "images", "training", "issues", "outliers", "memory"]:
        with tempfile.TemporaryDirectory() as directory:
            globals()[f"benchmark_{name}"](Path(directory))
