# The second stage of the everyday recipe. Small batches or hot samples would make the model worse before it gets better.
base: scst
sentence_case: true
scst_temperature: 0.6
learning_rate: 1e-4
global_batch_size: 24
per_device_train_batch_size: 24
text_share: 0.6
truth_reward: 0.25
wanted_word_share: 0.1
max_train_minutes: 35
