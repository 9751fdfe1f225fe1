# The best captions for the time on a CPU: a small AiA refiner and UpDown decoder on frozen SigLIP2 features.
# Whatever isn't named here has the default of AiAConfig or CaptionTrainingArguments.
family: aia
backbone: google/siglip2-base-patch16-224
neighbour_words: true
consensus: true
max_train_minutes: 20
