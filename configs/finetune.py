# Teaches a model's detector your own labels: jsrdn train finetune.py --init shipped --data DIR
_base_ = "jsrdn_fast.py"

# Coarse scenes have no finer detail for the SR network to learn from, or for a teacher to see.
model = dict(_delete_=True, from_file=True, frozen=["sr"], losses=_base_.model.losses)
# Validation takes the scenes as they are, as `predict` will.
data = dict(direct=0.35, test_reduce=1)
schedule = dict(warmup_iters=0, joint_iters=600, val_interval=200, checkpoint_interval=100)
optimizers = dict(detector=dict(lr=1e-3))
# The best threshold on a few dozen boxes is mostly luck, and spoils the count elsewhere.
metrics = dict(threshold_objects=300)
