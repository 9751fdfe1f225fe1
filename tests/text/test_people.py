import pytest

from neighbourcap.text.people import with_people
from neighbourcap.text.stand_ins import with_stand_ins, without_stand_ins

ONE, TWO = ["Anna"], ["Anna", "Ben"]


@pytest.mark.parametrize(
    ("caption", "names", "named"),
    [
        ("A young woman riding a horse.", ONE, "Anna riding a horse."),
        ("A close-up of a woman's face.", ONE, "A close-up of Anna's face."),
        ("A dog and a girl on a sofa.", ONE, "A dog and Anna on a sofa."),
        ("A girl feeding a baby elephant.", ONE, "Anna feeding a baby elephant."),
        ("A woman that is reading.", ONE, "Anna is reading."),
        ("A tennis player on a court.", ["mum"], "Mum on a court."),
        ("A photo of a man.", ["Ben Jr."], "A photo of Ben Jr."),
        ("Two children looking at each other.", TWO, "Anna and Ben looking at each other."),
        ("A man and a woman on a bench.", TWO, "Anna and Ben on a bench."),
        ("A couple dancing.", TWO, "Anna and Ben dancing."),
        ("Three people at a table.", [*TWO, "Cy"], "Anna, Ben and Cy at a table."),
        (
            "The image shows a woman in a park. The woman is smiling, and she holds a cup.",
            ONE,
            "The image shows Anna in a park. The woman is smiling, and she holds a cup.",
        ),
        ("In this image we can see a woman.", ONE, "In this image we can see Anna."),
        ("Anna on a horse.", ONE, "Anna on a horse."),
        ("A birthday cake", ONE, "A birthday cake. Pictured: Anna."),
        ("A cake.", ["Roe, Anna", "Roe, Ben", "Cy Jr."], "A cake. Pictured: Roe, Anna; Roe, Ben and Cy Jr."),
        ("Eine Frau hält ein Baby.", TWO, "Eine Frau hält ein Baby. (Anna, Ben)"),
        ("A mulher segura um copo.", ONE, "A mulher segura um copo. (Anna)"),
        ("Een man op een fiets.", ONE, "Een man op een fiets. (Anna)"),
        ("女性が赤ちゃんを抱いている。", TWO, "女性が赤ちゃんを抱いている。 (Anna, Ben)"),
        ("", ONE, "(Anna)"),
    ],
)
def test_names_go_in(caption, names, named):
    assert with_people(caption, names, are_all=True) == named


@pytest.mark.parametrize(
    ("caption", "names"),
    [
        ("A woman holding a baby.", TWO),
        ("A woman holding a baby.", ONE),
        ("A woman on a horse.", TWO),
        ("Two women on a sofa.", ONE),
        ("A group of people at a table.", TWO),
        ("A man and a woman in a red dress.", TWO),
        ("A man and a woman at a table. The woman is laughing.", TWO),
        ("A couple of dogs.", TWO),
        ("A couple sits on a bench.", TWO),
        ("A man talking to another.", ONE),
        ("A woman with her son.", ONE),
        ("A man in front of a crowd.", ONE),
        ("A man cutting a customer's hair.", ONE),
        ("A magician amusing a boy.", ONE),
        ("A child with two nurses.", ONE),
        ("A pitcher on a table.", ONE),
        ("A man named John.", ONE),
        ("A statue of a woman.", ONE),
        ("A dog dressed as a chef.", ONE),
        ("A child's bedroom.", ONE),
        ("A gingerbread man on a plate.", ONE),
        ("A man made lake.", ONE),
        ("A hand holding a phone.", ONE),
        ("A woman with long hair is smiling.", ONE),
        ("A man who holds a cup is smiling.", ONE),
        ("A chairlift over a snowy slope.", ONE),
    ],
)
def test_nobody_gets_a_role_that_may_be_anothers(caption, names):
    assert with_people(caption, names, are_all=True) == f"{caption} Pictured: {' and '.join(names)}."


@pytest.mark.parametrize("doubt", [{"are_all": False}, {"may_be_pets": True}, {"kept": 5}])
def test_the_words_stay_beside_an_unnamed_face_a_pet_or_a_given_beginning(doubt):
    caption = "A man walking a dog."
    assert with_people(caption, ["Rex"], **{"are_all": True} | doubt) == f"{caption} Pictured: Rex."


def test_a_long_list_ends():
    named = with_people("A class.", [f"Pupil{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"], are_all=True)
    assert named.endswith("Pupilj, Pupilk and others.")


def test_a_stand_in_gives_way_to_its_own_name_and_to_no_other():
    names, caption = ["Anna Roe", "Rose"], "Rose gives a rose to Anna's aunt, Mrs Roe."
    stored = with_stand_ins(caption, names)
    assert stored.encode("ascii", "ignore") == b"Someone gives a rose to someone's aunt, Mrs someone."
    assert without_stand_ins(stored, names[::-1]) == (caption, True)
    assert without_stand_ins(stored, ["Anna Roe", "Cy"]) == (caption.replace("Rose", "Someone"), False)
    assert with_stand_ins("A cake for anna. Pictured: Anna Roe and Rose.", names, hints=False) == "A cake for someone."
