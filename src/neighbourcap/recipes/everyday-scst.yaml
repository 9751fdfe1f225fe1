# The second stage of the everyday recipe.
base: scst
sentence_case: true
scst_temperature: 1.0
per_device_train_batch_size: 12
text_share: 0.6
wanted_word_share: 0.15
max_train_minutes: 25
