"""What each workload counts for in the two scores."""

# The standard suite of github.com/mila-iqia/milabench at 8e62d37 (November 2023). They total 61.
MILABENCH_WEIGHTS: dict[str, float] = {
    "bert-fp16": 0.0,
    "bert-fp32": 0.0,
    "bert-tf32": 0.0,
    "bert-tf32-fp16": 3.0,
    "bf16": 0.0,
    "convnext_large-fp16": 0.0,
    "convnext_large-fp32": 0.0,
    "convnext_large-tf32": 0.0,
    "convnext_large-tf32-fp16": 3.0,
    "davit_large": 1.0,
    "davit_large-multi": 5.0,
    "dlrm": 1.0,
    "focalnet": 2.0,
    "fp16": 0.0,
    "fp32": 0.0,
    "opt-1_3b": 5.0,
    "opt-1_3b-multinode": 10.0,
    "opt-6_7b": 5.0,
    "opt-6_7b-multinode": 10.0,
    "reformer": 1.0,
    "regnet_y_128gf": 2.0,
    "resnet152": 1.0,
    "resnet152-multi": 5.0,
    "resnet50": 1.0,
    "rwkv": 1.0,
    "stargan": 1.0,
    "super-slomo": 1.0,
    "t5": 2.0,
    "tf32": 0.0,
    "whisper": 1.0,
}

# The published composite has four tests and no weights, so they count alike until `Settings.weights` says
# otherwise. Prefill is not among them, and has no published baseline.
COMPOSITE_WEIGHTS: dict[str, float] = {
    "resnet50-dlperf": 1.0,
    "bert-large": 1.0,
    "resnet50-dlperf-infer": 1.0,
    "llama2-7b-decode": 1.0,
    "llama2-7b-prefill": 0.0,
}

COMPOSITE_TESTS = tuple(COMPOSITE_WEIGHTS)
