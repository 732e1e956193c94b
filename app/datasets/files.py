"""Where a dataset's two files are stored."""


def folder(dataset_id: str) -> str:
    return f"datasets/{dataset_id}"


def original_key(dataset_id: str) -> str:
    return f"{folder(dataset_id)}/original"


def table_key(dataset_id: str) -> str:
    return f"{folder(dataset_id)}/table.parquet"
