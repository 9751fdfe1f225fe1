import neighbourcap


def test_a_given_attribute_is_written_once_and_a_banned_one_is_not(attribute_dir, photo_files):
    pipe, red_balls = neighbourcap.pipeline(attribute_dir, neighbour_words=False, consensus=False), photo_files[:2]

    def words(**options):
        return [result[0]["generated_text"].rstrip(".").split() for result in pipe(red_balls, **options)]

    plain = words()
    assert all("red" in caption and "blue" not in caption for caption in plain)
    steered, untouched = words(attributes=[["blue"], []], steering_strength=8)
    assert steered.count("blue") == 1
    assert untouched == plain[1]
    assert not any("red" in caption for caption in words(banned_attributes=["red"], steering_strength=8))
