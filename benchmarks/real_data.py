"""Adds the datasets of docs/results.md, and writes their configs to configs/ in the current folder.

python benchmarks/real_data.py DATA
"""

import argparse
from pathlib import Path

from torch_geometric.io import read_npz

from good_plugins import add_dataset


def _tables(folder: Path) -> dict[str, Path]:
    return {"nodes": folder / "nodes.csv", "edges": folder / "edges.csv", "features": folder / "features.npz"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with the files that docs/results.md lists")
    data = parser.parse_args().data
    add_dataset("DBLP", **_tables(data / "dblp"), label="area", domain=["word", "degree"], task="classification")
    add_dataset("CoraML", graphs=read_npz(str(data / "cora_ml" / "cora_ml.npz")), domain=["word", "degree"])
    twitch = add_dataset("Twitch", **_tables(data / "twitch"), label="mature", domain="language")
    for path in {config.with_name("base.yaml") for config in twitch}:
        # The batches of GOOD-Twitch.
        path.write_text(path.read_text().replace("train_bs: 4096", "train_bs: 2048"))
    for domain in ("assay", "scaffold"):
        add_dataset(f"DrugOOD{domain.title()}", drugood=data / "drugood" / f"lbap_core_ec50_{domain}.json")


if __name__ == "__main__":
    main()
