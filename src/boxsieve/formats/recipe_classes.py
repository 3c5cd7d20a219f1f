from boxsieve.formats.pairing.recipe_classes import no_boxes

__all__ = ["no_boxes"]
