# "Show, Observe and Tell", section 4.2: the full model on ResNet-101's 14 x 14 map of the whole, unscaled image.
family: attribute
backbone: microsoft/resnet-101
image_processing: {do_resize: false}
region_grid: 14
pooled_region: false
standardise_regions: false
tokenizer_type: word
min_word_count: 5
max_caption_tokens: 16
node_size: null
embedding_size: 1000
hidden_size: 1000
attention: additive
attention_size: 512
share_embeddings: false
dropout: 0.5
num_attributes: 1000
num_neighbours: 0
regions_per_neighbour: 36

global_batch_size: 16
num_train_epochs: 30
num_evaluations: 30
learning_rate: 5.0e-4
lr_scheduler_type: step
lr_decay_factor: 0.9
lr_decay_epochs: 2
warmup_ratio: 0.0
weight_decay: 0.0
label_smoothing_factor: 0.0
