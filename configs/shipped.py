# The model that `jsrdn predict` uses by default: its last stage. The model card has the commands.
_base_ = "stages/third.py"

schedule = dict(joint_iters=3_000, val_interval=1_500)
optimizers = dict(sr=dict(lr=1e-3), detector=dict(lr=2e-3))
