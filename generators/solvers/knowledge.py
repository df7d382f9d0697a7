"""`latent` links what a question names to a thing that shows it in other words, by everyday knowledge.

The links are model-written. Any edit here changes the task's rows. No thing is part of another.
"""


def _links(text: str) -> dict[str, str]:
    pairs = (" ".join(item.split()).split(": ") for item in text.split(";"))
    return dict(map(tuple, pairs))  # type: ignore[arg-type]


LINKS = {
    "countries": _links(
        """France: the Eiffel Tower; Italy: the Colosseum; India: the Taj Mahal; Egypt: the pyramids of Giza;
        Peru: Machu Picchu; Japan: Mount Fuji; Greece: the Acropolis; Russia: the Kremlin;
        Cambodia: Angkor Wat; Australia: the Sydney Opera House; China: the Forbidden City;
        Spain: the Alhambra; Germany: the Brandenburg Gate; England: Stonehenge; Brazil: Sugarloaf Mountain;
        Mexico: Chichen Itza; Turkey: the Hagia Sophia; Jordan: the ruins of Petra; Canada: the CN Tower;
        Ireland: Blarney Castle; Scotland: Loch Ness; Indonesia: Borobudur; Malaysia: the Petronas Towers;
        Tanzania: Mount Kilimanjaro; Belgium: the Atomium; the Netherlands: the Rijksmuseum;
        Denmark: Tivoli Gardens; Vietnam: Ha Long Bay; South Africa: Robben Island; Poland: Wawel Castle;
        Portugal: the Belem Tower; Austria: Schonbrunn Palace"""
    ),
    "animals": _links(
        """a dog: poodle; a cat: tabby; a bird: parrot; a snake: python; a fish: guppy; a horse: stallion;
        a spider: tarantula; a lizard: iguana; an amphibian: toad; a rodent: hamster; a sheep: ewe;
        a cow: heifer; a pig: sow; an insect: praying mantis; a marsupial: wallaby; a crustacean: crayfish;
        a monkey: marmoset; a turtle: terrapin; a deer: fawn; a mollusc: snail; a rabbit: bunny;
        a donkey: burro"""
    ),
    "pastimes": _links(
        """basketball: a slam dunk; golf: a hole in one; baseball: a home run; chess: a quick checkmate;
        boxing: a knockout uppercut; swimming: a record in the backstroke; poker: a royal flush;
        skiing: a clean giant slalom; darts: three treble twenties; figure skating: a double axel;
        rugby: a try straight from a scrum; cricket: five wickets; tennis: a win at match point with a lob;
        bowling: ten pins down with every ball; snooker: a maximum break of 147;
        archery: six arrows in the gold; surfing: a long ride inside a breaking wave;
        weightlifting: a heavy clean and jerk; gymnastics: a full routine on the pommel horse;
        skateboarding: a kickflip; judo: a throw for ippon; ballet: a triple pirouette;
        badminton: a winning smash of the shuttlecock; kayaking: an unaided roll with a paddle"""
    ),
    "jobs": _links(
        """a dentist: filling cavities; a pilot: flying airliners; a plumber: unblocking drains;
        a baker: kneading dough; a barber: trimming beards; a firefighter: putting out blazes;
        a teacher: marking homework; a judge: sentencing defendants; a tailor: making suits to measure;
        a florist: arranging bouquets; a mechanic: repairing gearboxes; a midwife: delivering babies;
        an optician: fitting spectacles; a librarian: lending out books; a beekeeper: tending hives;
        a pharmacist: dispensing prescriptions; an architect: designing buildings;
        an electrician: rewiring houses; a butcher: cutting up carcasses; a cobbler: resoling shoes;
        a lifeguard: watching over a public pool; a locksmith: cutting keys; a miner: digging coal;
        a surgeon: removing appendixes; an astronomer: observing galaxies; a bartender: mixing cocktails;
        a lumberjack: felling trees; an archaeologist: excavating ancient tombs;
        a meteorologist: forecasting the weather; a jockey: riding in the derby"""
    ),
    "states": _links(
        """Texas: Houston; California: San Diego; Florida: Miami; Illinois: Chicago; Nevada: Las Vegas;
        Massachusetts: Boston; Michigan: Detroit; Colorado: Denver; Louisiana: New Orleans; Arizona: Tucson;
        Tennessee: Nashville; Pennsylvania: Philadelphia; Hawaii: Honolulu; Alaska: Anchorage;
        Utah: Salt Lake City; Maryland: Baltimore; Wisconsin: Milwaukee; Ohio: Cincinnati; Nebraska: Omaha;
        Idaho: Boise; Kentucky: Louisville; New Mexico: Albuquerque; Oklahoma: Tulsa; Kansas: Wichita;
        Iowa: Des Moines; Arkansas: Little Rock; Wyoming: Cheyenne; North Dakota: Fargo"""
    ),
    "authors": _links(
        """Tolstoy: War and Peace; Austen: Pride and Prejudice; Dickens: Great Expectations;
        Orwell: Animal Farm; Melville: Billy Budd; Cervantes: Don Quixote; Tolkien: The Hobbit;
        Dostoevsky: Crime and Punishment; Homer: the Iliad; Dante: the Divine Comedy;
        Shakespeare: Macbeth; Kafka: The Metamorphosis; Hugo: Les Miserables; Flaubert: Madame Bovary;
        Fitzgerald: The Great Gatsby; Hemingway: The Old Man and the Sea; Steinbeck: The Grapes of Wrath;
        Huxley: Brave New World; Stoker: Dracula; Shelley: Frankenstein; Woolf: To the Lighthouse;
        Joyce: Finnegans Wake; Twain: Huckleberry Finn; Chaucer: The Canterbury Tales; Milton: Paradise Lost;
        Achebe: Things Fall Apart; Atwood: Oryx and Crake; Dumas: The Three Musketeers;
        Stevenson: Treasure Island; Defoe: Robinson Crusoe"""
    ),
    "cuisines": _links(
        """Mexican: enchiladas; Italian: lasagne; Japanese: sushi; Indian: rogan josh; Greek: spanakopita;
        Spanish: paella; French: coq au vin; Korean: kimchi; Vietnamese: banh mi; Hungarian: goulash;
        Polish: pierogi; Moroccan: tagine; Chinese: mapo tofu; Scottish: haggis; German: sauerbraten;
        Ethiopian: injera; Jamaican: ackee and saltfish; Brazilian: feijoada; Canadian: poutine;
        Indonesian: nasi goreng; Thai: tom yum; Swiss: raclette; Georgian: khachapuri; Egyptian: koshari"""
    ),
}
