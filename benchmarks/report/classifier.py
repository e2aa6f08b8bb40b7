"""The tables of the classifier for photos."""

from report.cells import read, table


def _photo_table(shots: set[int], columns: dict[str, str]) -> str:
    both = zip(read("photos")["results"], read("photos_fast")["results"], strict=True)
    rows = [row | {"fast": fast["accuracy"]} for row, fast in both if row["shots"] in shots]
    task = "{set}, {ways}-way {shots}-shot"
    cells = ([task.format(**row), *(f"{row[key]:.1f}" for key in columns)] for row in rows)
    return table(["Task", *columns.values()], cells)


def photos() -> str:
    columns = {
        "prototypes": "Prototypes",
        "accuracy": "Classifier",
        "local_weight": "Crops' weight",
        "calibration_error": "Calibration error",
        "fast": "Fast setting",
    }
    return _photo_table({1, 5}, columns)


def estimates() -> str:
    columns = {
        "estimate_bias": "Estimate minus accuracy",
        "estimate_error": "Its absolute value",
        "unknown_auroc": "Unknown: AUROC",
        "false_rejection": "False rejections, 5 asked",
    }
    return _photo_table({5}, columns)
