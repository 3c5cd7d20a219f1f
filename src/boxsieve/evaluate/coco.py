from boxsieve.evaluate.matching import detection_limit as detection_limit
