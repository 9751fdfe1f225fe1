# "Neighbours Matter": Updown-I9-c5.
base: paper-updown
refiner: aia
refiner_layers: 3
refiner_heads: 8
refiner_aggregation: gate
refiner_norm: instance
refiner_dropout: 0.0
retrieval_metric: l2
exact_search: true
num_neighbours: 9
captions_per_neighbour: 5
regions_per_neighbour: 36
neighbour_caption_tokens: 16
per_device_train_batch_size: 16
