"""The tables of few-shot accuracy, with the paper's figures beside ours."""

from typing import Any

from report.cells import SHOTS, TAGS, both_shots, pair, read, table

NAMES = TAGS | {
    "tiered_imagenet": "tiered-ImageNet",
    "cub_feat": "CUB, box crops",
    "cifar_fs": "CIFAR-FS",
    "eurosat": "EuroSAT",
}
PAPER = {
    "mini_imagenet": (70.31, 85.91),
    "fc100": (47.01, 64.13),
    "tiered_imagenet": (73.37, 87.62),
    "cub_feat": (82.80, 93.19),
}
PAPER_VARIANTS = {
    "global": (63.73, 83.92),
    "local": (65.26, 84.92),
    "local_fusion": (69.76, 85.42),
    "global_local": PAPER["mini_imagenet"],
}
PAPER_STRATEGIES = {
    "episodic": (56.55, 72.04),
    "supervised": (66.30, 82.64),
    "two_stage": PAPER["mini_imagenet"],
}
VARIANTS = ("global", "local", "local_fusion", "global_mean", "global_uniform", "global_local")


def accuracies(summary: dict[str, Any], variant: str, **others: Any) -> str:
    return pair(row["accuracy"] for row in both_shots(summary, variant, **others))


def _intervals(summary: dict[str, Any], variant: str) -> list[str]:
    return ["{accuracy:.2f} ± {ci95:.2f}".format(**row) for row in both_shots(summary, variant)]


def _attention(summary: dict[str, Any], **others: Any) -> str:
    rows = both_shots(summary, "global_local", **others)
    return " / ".join("{difference:+z.2f} ± {ci95:.2f}".format(**row["paired"]) for row in rows)


def benchmarks() -> str:
    rows = []
    for name, published in PAPER.items():
        try:
            ours = _intervals(read(name), "global_local")
        except FileNotFoundError:
            ours = ["not run"] * len(SHOTS)
        rows.append([NAMES[name], *ours, pair(published)])
    return table(["Benchmark", "1-shot", "5-shot", "The paper"], rows)


def variants(*names: str) -> str:
    summaries = [read(name) for name in names]
    rows = [[f"`{name}`", *(accuracies(s, name) for s in summaries)] for name in VARIANTS]
    gain = ["Attention adds", *map(_attention, summaries)]
    return table(["Variant", *map(NAMES.get, names)], [*rows, gain])


def ablation() -> str:
    study, ten = read("ablation"), {"crops": 10}
    columns = [(study["paper"], ten), (study["default"], ten), (study["placed"], {})]
    rows = [
        [
            f"`{name}`",
            pair(PAPER_VARIANTS.get(name, ())),
            *(accuracies(summary, name, **crops) for summary, crops in columns),
        ]
        for name in VARIANTS
    ]
    gain = ["Attention adds", "", *(_attention(summary, **crops) for summary, crops in columns)]
    header = ["Variant", "The paper", "`paper` preset", "Defaults, random crops", "Defaults"]
    return table(header, [*rows, gain])


def crops() -> str:
    parts = []
    for name, title in {"paper": "Crops, `paper` preset", "default": "Crops, defaults"}.items():
        summary = read("ablation")[name]
        rows = [
            [count, *(accuracies(summary, variant, crops=count) for variant in VARIANTS[1:])]
            for count in sorted({row["crops"] for row in summary["results"]})
        ]
        parts.append(table([title, *(f"`{variant}`" for variant in VARIANTS[1:])], rows))
    return "\n\n".join([*parts, "![Accuracy by the number of random crops](crops.png)"])


def strategies() -> str:
    study, shown = read("strategies"), ("global", *VARIANTS[2:])
    rows = [
        ["Epochs", *(f"{s['pretrain_log']['epochs'][-1]['epoch']:.1f}" for s in study.values())],
        *([f"`{name}`", *(accuracies(s, name) for s in study.values())] for name in shown),
        ["The paper, on mini-ImageNet", *(pair(PAPER_STRATEGIES[name]) for name in study)],
    ]
    return table(["", *(f"`{name}`" for name in study)], rows)


def tsne(dataset: str) -> str:
    scores = pair(read(f"{dataset}_tsne")["silhouette"].values(), ".3f")
    return f"![t-SNE on {NAMES[dataset]}, with silhouettes {scores}]({dataset}_tsne.png)"


def global_and_fused(study: str) -> str:
    rows = [
        [NAMES[name], f"{summary['data']['images']:,}"]
        + [accuracies(summary, variant) for variant in ("global", "global_local")]
        for name, summary in read(study).items()
    ]
    return table(["Test classes of", "Images", "`global`", "`global_local`"], rows)


def patchup() -> str:
    rows = []
    for log in read("patchup_trial")["runs"]:
        last = log["epochs"][-1]
        scores = (f"{last[f'val_{shots}_shot']:.1f}" for shots in SHOTS)
        rows.append([f"`{log['run']['strategy']}`", f"{last['epoch']:.1f}", *scores])
    return table(["Strategy", "Epochs", "1-shot", "5-shot"], rows)
