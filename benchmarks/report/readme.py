"""The README's table."""

from report.accuracy import PAPER, accuracies
from report.cells import TAGS, pair, read, table
from report.timings import ratio


def headlines() -> str:
    photos = {row["set"]: row for row in read("photos")["results"] if row["shots"] == 5}
    birds, land = photos["CUB, whole photos"], photos["EuroSAT"]
    views = ratio("encode", "views_per_second", size=32, images=240)
    episodes = [1 / share for share in ratio("episodes", "seconds", shots=1, count=10_000)]
    return table(
        ["", "glff-timm", "Against"],
        [
            *(
                [
                    f"{name}, 5-way 1-shot / 5-shot (%)",
                    accuracies(read(tag), "global_local"),
                    f"the paper: {pair(PAPER[tag])}",
                ]
                for tag, name in TAGS.items()
            ),
            *(
                [
                    f"{name}, {row['ways']}-way 5-shot (%)",
                    f"{row['accuracy']:.1f}",
                    f"DINOv2 prototypes: {row['prototypes']:.1f}",
                ]
                for name, row in (("Bird photos", birds), ("Satellite images", land))
            ),
            [
                "Encoding on two CPU cores, with / without bf16",
                f"{pair(views, '.1f')} times as fast",
                "easyfsl",
            ],
            [
                "10,000 episodes on cached features, likewise",
                f"{pair(episodes, '.0f')} times as fast",
                "easyfsl",
            ],
        ],
    )
