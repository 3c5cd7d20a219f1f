import pickle
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

import boxsieve
from boxsieve import HardNMS, Recipe
from boxsieve.errors import InputError


def best_first(results):
    orders = [each["scores"].argsort(descending=True, stable=True) for each in results]
    return [
        {k: v[order] for k, v in each.items()} for each, order in zip(results, orders, strict=True)
    ]


def test_detr_gives_what_their_postprocessing_gives(detr, processor, pictures):
    with torch.inference_mode():
        outputs = detr(**processor(pictures[:2], return_tensors="pt"))
    sizes = [each.shape[:2] for each in pictures[:2]]
    theirs = best_first(processor.post_process_object_detection(outputs, 0.002, sizes))
    assert min(len(each["scores"]) for each in theirs) > 5

    raw = outputs.logits, outputs.pred_boxes
    decoded = boxsieve.postprocess(raw, layout="detr", score_threshold=0.002, image_sizes=sizes)
    for found, expected, (height, width) in zip(decoded, theirs, sizes, strict=True):
        inside = expected["boxes"].clamp(torch.zeros(4), torch.tensor([width, height] * 2))
        torch.testing.assert_close(found.boxes, inside, rtol=0, atol=1e-3)
        torch.testing.assert_close(found.scores, expected["scores"])
        assert torch.equal(found.labels, expected["labels"])

    boxsieve.use_recipe(processor, Recipe([]))
    ours = processor.post_process_object_detection(outputs, 0.002, sizes)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize("family", ["RTDetr", "DeformableDetr", "Yolos"])
def test_other_families_keep_their_own_decoding(transformers, family, tmp_path):
    torch.manual_seed(0)
    boxes = torch.rand(2, 60, 4) * 0.2 + 0.3
    outputs = SimpleNamespace(logits=torch.randn(2, 60, 4), pred_boxes=boxes)
    options = {"threshold": 0.3, "target_sizes": torch.tensor([[300, 400], [90, 50]])}
    processor = getattr(transformers, f"{family}ImageProcessor")()
    given = processor.post_process_object_detection(outputs, **options)
    kept = [boxsieve.nms(g["boxes"], g["scores"], 0.4, labels=g["labels"]) for g in given]
    expected = [{k: v[rows] for k, v in g.items()} for g, rows in zip(given, kept, strict=True)]
    settings = processor.to_json_string()

    boxsieve.use_recipe(processor, Recipe([HardNMS(0.4)]))
    assert processor.to_json_string() == settings
    for each in processor, pickle.loads(pickle.dumps(processor)):
        torch.testing.assert_close(each.post_process_object_detection(outputs, **options), expected)
    boxsieve.use_recipe(processor, Recipe([], tuned_on={"lowest_score": 0.01}))
    with pytest.raises(InputError, match="target_sizes"):
        processor.post_process_object_detection(outputs)


def test_operating_thresholds_replace_only_a_pipelines_default(pipeline, pictures):
    picture = Image.fromarray(pictures[0])
    theirs = sorted(pipeline(picture, threshold=0.002), key=lambda each: -each["score"])
    name = theirs[-1]["label"]
    boxsieve.use_recipe(pipeline, Recipe([], {500: name}, thresholds={500: 0.002, "default": 1}))
    assert pipeline(picture) == [each for each in theirs if each["label"] == name]
    assert pipeline(picture, threshold=0.002) == theirs


def test_the_model_alone_is_refused(detr, processor):
    with pytest.raises(InputError, match="image processor"):
        boxsieve.use_recipe(detr, Recipe([]))
    with pytest.raises(InputError, match="pipeline"):
        boxsieve.collect_candidates(processor, [])


def test_a_pipeline_and_its_processor_stay_together(pipeline, pictures, tmp_path):
    picture, processor = Image.fromarray(pictures[0]), pipeline.image_processor
    picture.save(tmp_path / "a.png")
    plain = pipeline(picture)
    boxsieve.collect_candidates(pipeline, [tmp_path / "a.png"])
    assert pipeline.image_processor is processor
    boxsieve.use_recipe(pipeline, Recipe([HardNMS(0.1)]))
    boxsieve.use_recipe(pipeline.image_processor, None)
    assert pipeline(picture) == plain
