from rotorear.training.loop import Loss as Loss
