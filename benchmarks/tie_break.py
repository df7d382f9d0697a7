"""Try `tie-break` on descriptions that no task uses, and that played no part in its development.

    python benchmarks/tie_break.py

Every seed of `drift` draws on the same 32 descriptions, so a seed is not new text. These are model-written.
"""

from random import Random

from ruler_tasks.memory.local_models import relevance, relevance_with_ties_broken

FAMILIES = [
    (
        "The vet saw the {} from Oak Farm on Monday.",
        "When did the farm's animal that {} get its check-up?",
        {
            "hen": "lays eggs",
            "sheep": "gives wool",
            "horse": "wears a saddle",
            "dog": "barks at strangers",
            "cat": "purrs",
            "pig": "wallows in mud",
        },
    ),
    (
        "Mara left her {} in the second locker.",
        "Where is the thing that Mara uses to {} kept?",
        {
            "umbrella": "stay dry",
            "torch": "see at night",
            "scissors": "cut paper",
            "comb": "tidy her hair",
            "wallet": "carry money",
            "helmet": "protect her head",
        },
    ),
    (
        "Our office in {} moves to a new building in May.",
        "In which month will the branch near {} relocate?",
        {
            "Paris": "the Louvre",
            "Rome": "the Vatican",
            "Cairo": "the Sphinx",
            "London": "Big Ben",
            "Athens": "the Parthenon",
            "Moscow": "Red Square",
        },
    ),
    (
        "The {} samples are stored on the top shelf.",
        "Where do we keep the specimens of the material that {}?",
        {
            "glass": "windows are made of",
            "rubber": "tyres are made of",
            "paper": "books are printed on",
            "leather": "comes from hides",
            "steel": "girders are forged from",
            "silk": "worms spin",
        },
    ),
]


def main() -> None:
    random, trials = Random(0), 0
    first = {relevance: 0, relevance_with_ties_broken: 0}
    for sentence, question, clues in FAMILIES:
        for word, clue in clues.items():
            words = [word, *random.sample([other for other in clues if other != word], 3)]
            random.shuffle(words)
            trials += 1
            for rank in first:
                chosen = words[rank(question.format(clue), list(map(sentence.format, words))).argmax()]
                first[rank] += chosen == word
                if chosen != word:
                    print(f"{rank.__name__} took {chosen} for {word}", flush=True)
    for rank, count in first.items():
        print(f"{rank.__name__}: the fact came first in {count} of {trials}, where chance is a quarter")


if __name__ == "__main__":
    main()
