"""One network in several file formats, and one whose names and numbers other programs cannot represent."""

from pipeline import Network

GARDEN_NETWORK = Network(
    {"rain": ["no", "light", "heavy"], "lawn": ["dry", "wet"]},
    {"lawn": ["rain"]},
    {"rain": [0.7, 0.2, 0.1], "lawn": [[0.9, 0.1], [0.4, 0.6], [0.4, 0.6]]},
)
GARDEN = """network garden { }
variable rain { type discrete [ 3 ] { no, light, heavy }; }
variable lawn { type discrete [ 2 ] { dry, wet }; }
probability ( rain ) { table 0.7, 0.2, 0.1; }
probability ( lawn | rain ) {
  (no) 0.9, 0.1;
  (light) 0.4, 0.6;
  (heavy) 0.4, 0.6;
}
"""
HUGIN = """% the garden
net { node_size = (80 40); HR_Desc = "100% {wet}; ( node"; }
discrete node rain {
  label = "Rain";  position = (1 2);
  states = ("no" "light" "heavy");
}
node lawn { states = ("dry" "wet"); HR_State_0 = ""; }
potential (rain) { data = ( 7 2 1 ); experience = (10); }
potential (lawn | rain) {
  data = (( 90 10 )  %  rain=no; (1
          ( 0.4 0.6 )  %  rain=light
          ( 2 3 ));
}
"""
GENIE = """<?xml version="1.0" encoding="ISO-8859-1"?>
<!-- made > saved -->
<smile version="1.0" id="garden"><nodes>
<cpt id="rain"><state id="no"/><state id="light"/><state id="heavy"/><probabilities>0.7 0.2 0.1</probabilities></cpt>
<cpt id="lawn" diagtype="target"><state id="dry"/><state id="wet" fault="true"/><parents>rain</parents>
<probabilities>0.9 0.1 0.4 0.6 0.4 0.6</probabilities><property id="a">b</property></cpt>
</nodes><extensions><genie version="1.0"><node id="rain"><name>Rain</name></node>
<submodel id="outside"><node id="lawn"><name>The lawn</name></node></submodel></genie></extensions></smile>
"""
OLD_XML = """<?XML VERSION="1.0"?>
<!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> ]>
<BIF><NETWORK><NAME>garden</NAME>
<VARIABLE><NAME>rain</NAME><TYPE>discrete</TYPE><VALUE>no</VALUE><VALUE>light</VALUE><VALUE>heavy</VALUE></VARIABLE>
<VARIABLE><NAME>lawn</NAME><TYPE>discrete</TYPE><VALUE>dry</VALUE><VALUE>wet</VALUE></VARIABLE>
<PROBABILITY><FOR>rain</FOR><TABLE>0.7 0.2 0.1</TABLE></PROBABILITY>
<PROBABILITY><FOR>lawn</FOR><GIVEN>rain</GIVEN><TABLE>0.9 0.4 0.4 0.1 0.6 0.6</TABLE></PROBABILITY>
</NETWORK></BIF>
"""
NONPORTABLE_NETWORK = Network(
    {"table1": ["<5", "lt_5", "(0, 1]"], "fixed": ["so"], "a  b--": ["tiède", "default"], "Fixed": ["1.5", '"']},
    {"fixed": ["table1"], "a  b--": ["fixed", "table1"], "Fixed": ["a  b--"]},
    {
        "table1": ["1/3", "1/7", "11/21"],
        "fixed": [[1], [1], [1]],
        "a  b--": [[0.1 + 0.2, 0.7], ["1/3", "2/3"], ["1e-500", 1]],
        "Fixed": [["1/1073741824", "1073741823/1073741824"], [0, 1]],
    },
)
