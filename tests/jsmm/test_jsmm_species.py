"""Names, traits and phylogenies as people write them."""

import numpy as np
import pandas as pd
import pytest

from herdstream import InputError
from herdstream.offline.jsmm.assemblage import assemble
from herdstream.offline.jsmm.settings import Settings
from herdstream.records.sheets.species_names import NameIndex
from support import shared

SPECIES = ["Bos taurus", "Bos indicus", "Ovis aries"]
KINSHIP = [[1, 2 / 3, 1 / 3], [2 / 3, 1, 1 / 3], [1 / 3, 1 / 3, 1]]
PHYLOGENIES = {
    "newick": "(((Bos_taurus:1,Bos_indicus:1):1,Ovis_aries:2):1,Equus_caballus:3):7;",
    "spaces and no semicolon": "\ufeff(((Bos taurus:1, 'Bos indicus':1)Bos:1,\r\n ovis aries:2)[&x]:1,Equus:3)\n",
    "no lengths": "(((Bos_taurus_ott1,Bos_indicus_ott2),(Ovis_aries_ott3)),Equus);",
    "two trees": "((Bos_taurus:0,Bos_indicus:0):3,Ovis_aries:3);((Bos_indicus:2,Ovis_aries:2,Bos_taurus:2):1);",
    "nexus": "#NEXUS\nbegin trees;\ntranslate 1 Bos_taurus, 2 Bos_indicus, 3 Ovis_aries, 4 Equus;\n"
    "tree t = [&R] (((1:1,2:1):1,3:2):1,4:3);\nend;",
    "covariances from R": '"","Ovis.aries","Bos.taurus","Bos.indicus"\n"Bos_indicus",1,2,3\n'
    '"Ovis_aries",3,1,1\n"Bos_taurus",1,3,2\n',
    "half a matrix": "Kinship\n\nspecies;Bos taurus;Bos indicus;Ovis aries\nBos taurus;1;;\nBos indicus;0,667;1;\n"
    "Ovis aries;0,333;0,333;1\n",
    "taxonomy": "Genus,Species,FAMILY\nBos,taurus,Bovidae\nBos,indicus,bovidae\nOvis,aries,Bovidae\n",
}


def written(tmp_path, text, name="table.txt"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


@pytest.mark.parametrize("form", PHYLOGENIES)
def test_every_form_of_a_phylogeny_gives_the_shared_history(tmp_path, form):
    expected = np.array(KINSHIP)
    if form == "two trees":
        expected[2, :2] = expected[:2, 2] = 1 / 6
    found = assemble(SPECIES, Settings(phylogeny=written(tmp_path, PHYLOGENIES[form])))
    assert found.hierarchy.correlation == pytest.approx(expected, abs=1e-3)


def test_a_data_frame_may_name_its_species_in_the_index():
    found = assemble(SPECIES[::-1], Settings(phylogeny=pd.DataFrame(KINSHIP, SPECIES, SPECIES)))
    assert found.hierarchy.correlation == pytest.approx(np.array(KINSHIP)[::-1, ::-1])


def test_the_moths_tree_gives_the_authors_matrix():
    matrix = pd.read_csv(shared("jsmm/moths/correlation.csv"), index_col=0)
    found = assemble(list(matrix.index), Settings(phylogeny=shared("jsmm/moths/taxonomy.nwk")))
    assert found.hierarchy.correlation == pytest.approx(matrix.to_numpy())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("((Bos_tarus:1,Bos_indicus:1):1,Ovis_aries:2);", r"lacks 1 .*Bos taurus \(it has Bos tarus\)"),
        ("((Bos_taurus:1,Bos_indicus:1,Ovis_aries:2);", "cannot be read as a tree"),
        ("((Bos_taurus:1,Bos_taurus:1):1,Ovis_aries:2);", "cannot be read as a tree"),
        ("((Bos_taurus:1,Bos_indicus):1,Ovis_aries:2);", "1 of its 4 branches have no length"),
        ("Bos taurus,Bos indicus,Ovis aries\n0,1,2\n1,0,2\n2,2,0\n", "Distances will not do"),
        ("Bos taurus,Bos indicus,Ovis aries\n1,.9,-.9\n.9,1,.9\n-.9,.9,1\n", "negative eigenvalue"),
        ("Bos taurus,Bos indicus,Ovis aries\n1,.9,0\n.1,1,0\n0,0,1\n", "not symmetric"),
        ("species,mass\na,1\nb,2\nc,3\n", "not a square matrix"),
    ],
)
def test_a_faulty_phylogeny_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        assemble(SPECIES, Settings(phylogeny=written(tmp_path, text)))


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("canis_LUPUS", 0),
        ("Canis\u00a0lupus  familiaris", 1),
        ("Vulpes vulpes (Linnaeus, 1758)", 2),
        ("Vulpes vulpes crucigera", 2),
        ("V. vulpes", 2),
        ("African wild cat", None),
        ("Vulpes", None),
        ("Equus quagga", None),
    ],
)
def test_names_match_when_there_is_no_doubt(name, row):
    names = ["Canis lupus", "Canis lupus familiaris", "Vulpes vulpes", "African wild dog"]
    assert NameIndex([*names, "Equus quagga boehmi", "Equus quagga borensis"], "").find(name) == row


TRAITS = """Traits of our stock

No;Scientific name;Common name;Family;Diet;Body mass (kg);Horned
1;Bos_taurus;cattle;Bovidae;Grazer;640,0;yes
2;Bos indicus;zebu;Bovidae;grazer ;320;yes
3;Ovis aries;sheep;Bovidae;mixed;80;No

4;Equus asinus;donkey;Equidae;mixed;160;no
5;Sus scrofa;pig;Suidae;omnivore;100;no
"""


def test_a_table_of_traits_as_a_spreadsheet_saves_it(tmp_path):
    found = assemble(SPECIES, Settings(traits=written(tmp_path, TRAITS)))
    assert found.design.names == ["Diet=Grazer", "Diet=mixed", "ln Body mass (kg)", "Horned"]
    mass = np.log([640, 320, 80])
    assert found.hierarchy.traits[:, 2] == pytest.approx((mass - mass.mean()) / mass.std())
    assert found.untracked == ["Equus asinus"]
    assert found.hierarchy.correlation[0] == pytest.approx([1, 0.5, 0.5])
    assert "Sus scrofa" in " ".join(found.notes) and "Common name" in " ".join(found.notes)


def test_traits_can_be_chosen_and_left_as_they_are(tmp_path):
    settings = Settings(
        traits=written(tmp_path, TRAITS),
        phylogeny="none",
        use_traits=("body mass kg",),
        log_traits=(),
        raw_traits=True,
    )
    hierarchy = assemble(SPECIES, settings).hierarchy
    assert hierarchy.traits.tolist() == [[1, 640], [1, 320], [1, 80]] and hierarchy.correlation is None


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (";320;", ";;", r"Body mass \(kg\) is empty for Bos indicus"),
        (";320;", ";about 320;", "row 2 below the header"),
        (";320;", ";inf;", "row 2 below the header"),
        ("Sus scrofa", "bos  Taurus", "Bos taurus is there 2 times"),
        ("Ovis aries", "Ovis arius", r"Ovis aries \(it has Ovis arius\)"),
    ],
)
def test_faulty_traits_are_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        assemble(SPECIES, Settings(traits=written(tmp_path, TRAITS.replace(old, new))))


def test_a_unit_in_every_cell_of_a_trait_is_no_class():
    traits = pd.DataFrame({"species": list("abc"), "mass": ["10 g", "10 g", "1000 g"]})
    assert assemble(list("abc"), Settings(traits=traits)).values[:, 0] == pytest.approx(
        np.log([10, 10, 1000])
    )
    with pytest.raises(InputError, match="row 3 below the header, column mass"):
        assemble(list("abc"), Settings(traits=traits.replace("1000 g", "1 kg")))


@pytest.mark.parametrize(
    "text", ["species,a,b,\na,1,0.3,\nb,0.3,1,\n", "species,a,note,b\nb,0.3,x,1\na,1,y,0.3\n"]
)
def test_a_matrix_may_have_other_columns(tmp_path, text):
    found = assemble(["a", "b"], Settings(phylogeny=written(tmp_path, text)))
    assert found.hierarchy.correlation == pytest.approx(np.array([[1, 0.3], [0.3, 1]]))
