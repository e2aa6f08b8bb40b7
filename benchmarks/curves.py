"""Draw each tag's pre-training from its logs in results/, one stage after another."""

from report.cells import RESULTS, TAGS, read
from tables import ROOT

from glff_timm.plots.curves import draw_curves

if __name__ == "__main__":
    for tag in TAGS:
        history = []
        for log in sorted(RESULTS.glob(f"{tag}_pretrain_*_log.json")):
            # A later stage's first row scores the weights that the one before ended on.
            done, first = (history[-1]["epoch"], 1) if history else (0, 0)
            rows = read(log.stem)["epochs"][first:]
            history += [row | {"epoch": done + row["epoch"]} for row in rows]
        draw_curves(history, ROOT / f"docs/{tag}_curves.png")
