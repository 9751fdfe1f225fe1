# A backbone that is three times as fast and a 17th of the download, and a shorter run.
base: default
backbone: facebook/dinov2-small
max_train_minutes: 8
