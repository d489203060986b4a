"""How 3DMOTFormer is trained: on its own matches, with gradients across frames."""
