# The best captions for the time on a CPU: the gated decoder on frozen SigLIP2 features, with a memory for decoding.
# Whatever isn't named here has the default of AiAConfig or CaptionTrainingArguments.
family: aia
backbone: google/siglip2-base-patch16-224
decoder_type: gated
refiner: null
node_size: 384
hidden_size: 384
region_norm: true
region_dropout: 0.3
neighbour_words: true
consensus: true
word_check: true
max_train_minutes: 20
