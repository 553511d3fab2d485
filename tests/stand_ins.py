"""Tiny stand-ins for the real data sets."""

import json

COMMANDS = ["find . -name bill", "grep -r parcel", "ls -l account", "cat fan.log"]


def write(folder, **splits):
    folder.mkdir(parents=True)
    for name, rows in splits.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_stand_ins(root, folder):
    """The help desk's four topics play the classes. Amazon has two of them, and Yelp the others."""
    source = {
        split: [*map(json.loads, (root / f"examples/helpdesk/{split}.jsonl").open())]
        for split in ("train", "test")
    }
    labellings = {
        "subj": lambda n, topic: topic % 2,
        "mr": lambda n, topic: topic // 2,
        "agnews": lambda n, topic: topic,
        "banking77": lambda n, topic: topic,
        "sst5": lambda n, topic: topic if n % 7 else 4,
        "yahoo": lambda n, topic: n % 10,
        "amazon": lambda n, topic: n % 5 if topic < 2 else None,
        "yelp": lambda n, topic: n % 5 if topic >= 2 else None,
    }
    for name, label in labellings.items():
        splits = {
            split: [
                {"text": row["text"], "label": label(n, row["label"])}
                for n, row in enumerate(rows)
                if label(n, row["label"]) is not None
            ]
            for split, rows in source.items()
        }
        write(folder / "data" / name, **splits)
    everything = source["train"] + source["test"]
    write(folder / "data/symptom2disease", all=everything)
    commands = [
        {"text": row["text"], "target": f"{COMMANDS[row['label']]} {n // 8}"}
        for n, row in enumerate(everything)
    ]
    write(folder / "data/nl2bash", all=commands)
    return everything
