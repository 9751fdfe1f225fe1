# The starter's recipe: some captioned photos, many captions without photos (--text), and open attributes.
base: default
then: everyday-scst
open_attributes: 5
sentence_case: true
typical_captions: 2
min_word_count: 24
max_subwords: 600
regions_per_neighbour: 1
repeated_word_penalty: 3
dropout: 0.1
region_dropout: 0.15
label_smoothing_factor: 0.0
per_device_train_batch_size: 10
text_share: 0.86
learning_rate: 2.5e-3
max_train_minutes: 30
num_evaluations: 2
