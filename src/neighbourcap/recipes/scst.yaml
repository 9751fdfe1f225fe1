# Self-critical training of the model in model_name_or_path, which keeps its own settings.
objective: scst
max_train_minutes: 15
learning_rate: 1.5e-4
scst_temperature: 0.7  # label smoothing leaves a tenth of the probability on arbitrary tokens
weight_decay: 0.0
warmup_ratio: 0.05
num_evaluations: 4
