"""The request to import a model: read and check its file, store it, and queue the job."""

import hashlib
import os
from typing import IO

import orjson

from app.datasets.tables import DatasetRecord
from app.errors import InvalidInput, Notice
from app.infra.db.records import find, new_id
from app.infra.memory import release_memory
from app.infra.resources import Resources
from app.jobs import cleanup
from app.jobs.service import enqueue, refuse_if_queue_is_full
from app.models.dataset_reader import DatasetReader
from app.models.importing.archive import ImportedModel, read_archive
from app.models.importing.conversion import convert
from app.models.importing.formats import is_archive, parse_source, refusing_damage
from app.models.importing.job import IMPORT, MODEL_FILE, RESULTS_FILE, store_model, upload_folder
from app.models.importing.reference import check_reference, describe_alone
from app.models.importing.schemas import ImportOptions, ImportPlan
from app.models.importing.source import check_count
from app.models.planning.row_filter import resolve_row_filter
from app.models.reference_data import NO_REFERENCE_DATA, save_reference_data
from app.models.schemas import ModelDetails, Origin
from app.models.service import describe_model
from app.models.tables import ModelRecord
from app.tabular.names import group_names, name_key, resolve_column
from app.tabular.values.labels import quoted, written_label

_NO_REFERENCE_NOTICE = Notice(
    NO_REFERENCE_DATA,
    "dataset_id",
    "The model was imported without reference data. It has no metrics, cutoff table or calibration, "
    "and its drift "
    "is not measured. A value that is far out of range or unexpectedly missing is scored like any other.",
)
_CLASS_WEIGHTS_NOTICE = Notice(
    "shifted_probabilities",
    "class_weighted",
    "The classes were weighted in training, so the probabilities don't estimate how often a class occurs.",
)


def import_model(
    resources: Resources, file: IO[bytes], name: str | None, options: ImportOptions
) -> ModelDetails:
    """Convert the file and queue its job. If it is refused, or anything fails, nothing is left of it."""
    refuse_if_queue_is_full(resources)
    check_count(file.seek(0, os.SEEK_END), "bytes in its file", resources.settings, "max_model_size")
    file.seek(0)
    job_id = new_id("job")
    try:
        record = _read_and_store(resources, file.read(), options, upload_folder(job_id))
    finally:
        release_memory()
    record.name = name or record.name
    dataset_ids = [record.dataset_id] if record.dataset_id else []
    with resources.db.write() as session:
        for dataset_id in dataset_ids:
            find(session, DatasetRecord, dataset_id, lock=True)
        cleanup.keep(session, upload_folder(job_id))
        record.job = enqueue(session, IMPORT, record.id, uses=dataset_ids, job_id=job_id)
        session.add(record)
        session.flush()
        return describe_model(record)


def _read_and_store(resources: Resources, content: bytes, options: ImportOptions, folder: str) -> ModelRecord:
    """Store the converted model in the folder, and return its record, as yet without a job."""
    read = _read_export if is_archive(content) else _read_other_library
    model, name, origin, plan, results, reference = read(resources, content, options)
    origin.sha256, key = hashlib.sha256(content).hexdigest(), f"{folder}/{MODEL_FILE}"
    cleanup.reserve(resources.db, folder)
    results.checksum = store_model(resources.storage, key, model)
    # Which fields are set tells the results of one release from those of another.
    findings = results.model_dump(mode="json", exclude_unset=True)
    resources.storage.put(f"{folder}/{RESULTS_FILE}", orjson.dumps(findings))
    if reference:
        save_reference_data(resources.storage, key, reference)
    return ModelRecord(
        id=new_id("model"),
        name=name,
        dataset_id=options.dataset_id,
        algorithm=model.algorithm,
        task="classification" if model.classes else "regression",
        target=plan.target,
        origin=origin.model_dump(mode="json"),
        plan=plan.model_dump(mode="json"),
    )


def _read_export(resources: Resources, content: bytes, options: ImportOptions) -> ImportedModel:
    with refusing_damage():
        imported = read_archive(content, resources.settings)
    if given := options.model_dump(exclude_defaults=True):
        message = "Leafpath's own export is imported just as it was, and takes no options."
        raise InvalidInput.at(f"options.{next(iter(given))}", message)
    return imported


def _read_other_library(resources: Resources, content: bytes, options: ImportOptions) -> ImportedModel:
    dataset = DatasetReader(resources, options.dataset_id) if options.dataset_id else None
    with refusing_damage():
        source = parse_source(content, options, resources.settings)
        model, notices = convert(source, options, dataset.columns if dataset else None, resources.settings)
    target, weight_column, row_filter = options.target, options.weight_column, None
    if dataset and target:
        target = resolve_column(target, dataset.columns, "options.target")
        weight_column = weight_column and resolve_column(
            weight_column, dataset.columns, "options.weight_column"
        )
        if options.target_map or options.where:
            row_filter = resolve_row_filter(target, options.target_map, options.where or [], dataset)
    if options.target_map and set(map(written_label, options.target_map)) != set(model.classes):
        message = f"`target_map` must have the model's classes, which are {quoted(model.classes)}."
        raise InvalidInput.at("options.target_map", f"{message} To name them, give `classes`.")
    if target and name_key(target) in group_names(model.encoder.names):
        raise InvalidInput.at(
            "options.target", f"{quoted(target)} is one of the model's features, not its target."
        )
    is_class_weighted = source.is_class_weighted or options.class_weighted
    plan = ImportPlan(
        dataset=dataset.summary if dataset else None,
        target=target,
        features=model.encoder.names,
        classes=model.classes,
        positive_class=model.positive_class,
        weight_column=weight_column,
        row_filter=row_filter,
        is_class_weighted=is_class_weighted,
        notices=notices
        + [_CLASS_WEIGHTS_NOTICE] * is_class_weighted
        + [_NO_REFERENCE_NOTICE] * (not dataset),
    )
    if dataset:
        check_reference(model, plan, dataset)
        if source.format == "xgboost" and source.missing is None and options.missing is None:
            plan.notices += _special_code_notices(plan.features, dataset)
    origin = Origin(
        kind="imported", format=source.format, source=source.description, has_reference_data=bool(dataset)
    )
    return ImportedModel(model, None, origin, plan, describe_alone(model), None)


def _special_code_notices(features: list[str], dataset: DatasetReader) -> list[Notice]:
    """Return a notice if the reference data has a code, such as -999, that may have been `missing`."""
    for name in features:
        if codes := dataset.columns[resolve_column(name, dataset.columns)].spelling.special_codes:
            message = (
                f"The reference data has the code {codes[0]}, which is scored as a number. "
                f"XGBoost's file does "
                "not record `missing`. If it was this code, import the model again with that option."
            )
            return [Notice("possible_missing_value", name, message)]
    return []
