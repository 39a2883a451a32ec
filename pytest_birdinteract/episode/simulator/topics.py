"""What the offline user knows of English: the topics that clarifying questions raise, and related words.

The patterns are searched in lower-case text, and are left for `re` to compile on first use.
"""

from typing import NamedTuple


class Topic(NamedTuple):
    """A kind of thing that a request can leave open.

    The patterns find it in a question, in an ambiguity's term and in that ambiguity's answer.
    A topic with a `weight` below 1 fits many ambiguities.
    """

    question: str
    term: str
    answer: str
    weight: float = 1.0


def _any(phrases: str) -> str:
    """A pattern for any of these, as whole words. Spaces part them, and `_` is a space inside one."""
    return rf"\b(?:{'|'.join(phrases.split()).replace('_', '[ -]')})(?!\w)"


_NUMBER = (
    r"(?:\d[\d,.]*k?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|fifteen|twenty|thirty"
    r"|forty|fifty|sixty|ninety|hundred|half)"
)
_SPAN = r"(?:day|week|fortnight|month|quarter|year|season|semester|decade)s?"
_DATE = (
    r"january february march april (?:\d_|in_|since_|to_|of_)may may_\d+ june july august september october "
    r"november december jan feb apr jun jul aug sept? oct nov dec (?:19|20)\d\d q[1-4] h[12] fy\d* "
    r"fiscal calendar"
)
_GRADED = (
    "big large small high low long short old young heavy light fast slow cheap expensive late early "
    "far close "
    "near frequent often many much good bad poor strong weak full empty busy severe serious major minor"
)
_EITHER_GRADE = "|".join(_GRADED.split())
_UNITS = (
    "percent(?:age)?s? fraction ratio dollars? euros? pounds? cents usd eur gbp kilo(?:gram)?s? kg "
    "grams tonnes? tons? miles kilomet(?:re|er)s km met(?:re|er)s lit(?:re|er)s hours minutes "
    "seconds kwh mwh "
    "celsius fahrenheit"
)
_ANY_UNIT = "|".join(_UNITS.split())
_BEST = (
    r"top best worst leading bottom most least popular star favou?rite (?!inter|requ|harv|late|inv)\w{3,}est"
)

TOPICS = {
    "period": Topic(
        _any(
            rf"{_DATE} (?:which|what)_(?:\w+_)?{_SPAN} dates time_?(?:frame|span|range|window) periods? "
            "window date_range (?:which|what|start|end|cut_?off|reference)_date how_far_(?:back|ahead) "
            "look_?back (?:since|from|until)_when how_recent(?:ly)? "
            rf"(?:last|past|previous|next|this|current)_(?:\w+_)?{_SPAN} summer winter spring autumn "
            "all_time (?<!up_)to_date rolling trailing when_(?:does|did)_.{1,30}(?:start|begin|end) "
            "(?:from|of|to|is)_today"
        ),
        _any(
            "recent(?:ly)? lately latest newest new newly soon upcoming current(?:ly)? now today "
            f"yesterday {_SPAN} period term summer winter spring autumn holidays? ytd so_far while ago "
            "past nowadays"
        ),
        _any(f"{_DATE} (?:last|past|previous|next|within)_(?:\\w+_)?{_SPAN} all_time whole_period since"),
    ),
    "time of day": Topic(
        _any(
            "(?:which|what)_(?:hours|times) time_of_day what_time(?!_?(?:frame|period|range|window|span)) "
            r"clock \d+_?[ap]m"
        ),
        _any("peak rush (?:over)?night(?:time|s)? morning evening daytime hours shift weekends?"),
        _any(r"\d?\d:\d\d \d+_?[ap]\.?m o'clock midnight noon"),
    ),
    "duration": Topic(
        _any(
            f"how_long how_many_(?:{_SPAN}|hours|minutes|nights) duration grace period_of clock "
            f"{_NUMBER}_(?:{_SPAN}|hours|minutes)"
        ),
        _any(
            "long short late slow quick(?:ly)? fast stale overdue dormant inactive idle lapsed delayed "
            "soon stuck"
        ),
        _any(f"(?:{_NUMBER}|a|an)_(?:\\w+_)?(?:{_SPAN}|hours?|minutes?|nights?|seconds)"),
        0.8,
    ),
    "age": Topic(
        _any("age ages aged how_(?:old|young) older younger born"),
        _any(
            r"old(?:er)? young(?:er)? elderly seniors? adults? child(?:ren)? minors? teen\w* age?ing kids "
            "vintage"
        ),
        _any("aged? years_old or_older or_younger born"),
    ),
    "threshold": Topic(
        _any(
            f"thresholds? cut_?offs? minimum maximum at_least how_(?:{_EITHER_GRADE}) above below "
            r"exceed\w* bar (?:more|less|fewer|greater)_than (?:over|under)_.?\d+ boundary draw_the_line "
            "at_what_(?:point|level) what_(?:amount|size|level|value|score|number) limit enough"
        ),
        _any(
            f"{_GRADED} significant(?:ly)? substantial huge tiny lots? regular(?:ly)? loyal repeat too "
            "enough rare(?:ly)?"
        ),
        _any(
            rf"(?:than|least|most|over|under|above|below|exceeds?|exceeding|within|up_to)_\W?{_NUMBER} "
            "or_(?:more|less|fewer|over|above|below|higher|lower|longer|older|better|worse)"
        ),
        0.7,
    ),
    "how many to show": Topic(
        _any(
            r"how_many_(?:\w+_){0,4}"
            "(?:show|shown|list|listed|return|returned|want|like|need|see|display|include) "
            r"how_many_(?:rows|results|entries|of_them) how_many(?=\W*$) "
            f"(?:top|first|bottom)_(?:{_NUMBER}|n) limit(?:ed)?_(?:it|the|to|on) "
            "number_of_(?:rows|results) how_long_.{0,20}list"
        ),
        _any(f"few several some handful couple shortlist limit {_BEST}"),
        _any(
            f"(?:top|first|bottom|the|show|list|just|only)_{_NUMBER}(?!_(?:{_SPAN}|decimal)) "
            f"{_NUMBER}_(?:rows|results|of_them|will_do|is_enough|highest|lowest|largest|best) "
            f"^{_NUMBER}(?=[.,])"
        ),
    ),
    "ranking": Topic(
        _any(
            r"rank\w* metrics? criteri(?:on|a) based_on basis judged? go_by in_terms_of by_what "
            "by_.{1,30}_or_by"
        ),
        _any(f"{_BEST} perform\\w* success\\w* important valuable"),
        _any("most highest lowest largest fewest greatest rank\\w* go_by ^by"),
        0.8,
    ),
    "formula": Topic(
        _any(
            r"calculat\w* comput\w* formula measur\w* metrics? work(?:ed)?_out derived? numerator "
            r"denominator divided? quantif\w* figure gross net"
        ),
        _any(
            r"rate ratio score index margin share value growth efficiency \w+ity \w+ation revenue profit "
            r"sales spend\w* cost"
        ),
        _any(
            "divided times minus plus sum per share ratio percentage multiplied add_up total average "
            "less(?!_than)"
        ),
        0.7,
    ),
    "sorting": Topic(
        _any(
            r"sort(?!_of)\w* ascending descending alphabetical\w* "
            "(?:what|which|particular|any|specific)_order order(?:ed)?_(?:by|the|them|it) ordering "
            r"be_ordered arranged? sequence (?:comes?|go|goes|be|\w+est|\w+ed)_first"
        ),
        _any("sort\\w* order(?!_\\w+s\\b) ordered ordering ranked arranged organi[sz]ed priorit\\w*"),
        _any(r"(?<!the_)first(?=[.,;]|_and|_then|$) ascending descending alphabetical\w* sort(?:ed)? a_to_z"),
    ),
    "ties": Topic(_any("ties? tied tie_?break\\w*"), _any("ties?"), _any("ties? tied (?:are|is)_level")),
    "rounding": Topic(
        _any("round\\w* decimals? precis\\w* digits"),
        _any("round\\w* decimals? precis\\w* rough(?:ly)? approximate\\w* tidy neat\\w* readable"),
        _any("round\\w* decimals? nearest whole_\\w+s"),
    ),
    "missing values": Topic(
        _any("nulls? missing blanks? unknown no_value"),
        _any("nulls? missing blanks? incomplete"),
        _any("nulls? missing blanks? unknown nobody has_none"),
    ),
    "unit": Topic(
        _any(f"units? currency money weight (?:in|as|or)_(?:an?_)?(?:{_ANY_UNIT}|days)"),
        _any("units? amount volume size distance duration weight"),
        _any(f"(?:in|as|mean|not)_(?:an?_|us_)?(?:{_ANY_UNIT}|days) ^(?:{_ANY_UNIT})"),
        0.8,
    ),
    "output": Topic(
        _any(
            r"columns? fields attributes (?:what|which)_(?:info\w*|details) "
            "(?:output|report)_(?:have|contain|include|show) in_the_(?:output|report)"
        ),
        _any(
            "details info(?:rmation)? summary overview stats statistics profile basics breakdown columns "
            "fields"
        ),
        _any("names?,? e-?mail columns? in_that_order"),
    ),
    "place": Topic(
        _any(
            r"countr(?:y|ies) regions? cit(?:y|ies) states areas locations? geograph\w* territor\w* towns? "
            "zones? where"
        ),
        _any(
            "regions? markets? areas? local domestic abroad overseas international foreign "
            r"(?:north|south|east|west)\w* europe\w* asia\w* nordics? coast\w* downtown nearby home urban "
            "rural central centre"
        ),
        _any("countr(?:y|ies) regions? cit(?:y|ies) states postcodes? zip districts?"),
    ),
    "average": Topic(
        _any("median average (?:the|a|arithmetic)_mean mean_or mode weighted"),
        _any("typical(?:ly)? average usual(?:ly)? normal(?:ly)? mean"),
        _any("median average (?:the|arithmetic)_mean weighted"),
    ),
    "size of a change": Topic(
        _any(
            "by_how_much how_much_.{0,30}(?:up|down|raise|increase|cut|reduce|lower) what_percent(?:age)? "
            "how_(?:big|large)_.{0,12}(?:raise|increase|discount|cut|rise) flat_amount fixed_amount"
        ),
        _any(
            "bit little slight(?:ly)? modest raise bump increase discount cut boost reduce lower markup bonus"
        ),
        _any(f"^(?:by_|add_|up_)?{_NUMBER}_?(?:%|percent) by_{_NUMBER}"),
    ),
    "removal": Topic(
        _any("delet\\w* remov\\w* archiv\\w* permanent\\w* deactivat\\w* soft flag(?:ged)? mark(?:ed)?"),
        _any("clear clean\\w* remove rid purge drop retire archive pull tidy close"),
        _any("delete\\w* remove\\w* archive\\w* for_good mark"),
    ),
    "grouping": Topic(
        _any(
            r"group\w* granular\w* buckets? bands? brackets? br(?:eak|oken)_?(?:it_)?down daily weekly "
            "monthly"
        ),
        _any("over_time trend breakdown groups? bands? brackets? segments? tiers? buckets?"),
        _any("group\\w* (?:by|per|each)_(?:day|week|month|quarter) daily weekly monthly bands?"),
        0.8,
    ),
    "which ones": Topic(
        _any("one_of_them types categories kinds which_ones belongs? falls?_(?:under|into)"),
        _any("core key main major premium essential standard special priority serious critical"),
        r"^(?:[\w'-]+ ){0,3}[\w'-]+(?:, (?:[\w'-]+ ){0,2}[\w'-]+)*,? (?:and|or)(?: [\w'-]+){1,3}(?:\.|$)",
        0.7,
    ),
    "money": Topic(
        _any("amounts? dollars? euros? how_much price spend\\w* worth") + "|[$€£]",
        _any("expensive cheap costly pricey affordable valuable value spenders?"),
        _any(f"{_NUMBER}_(?:dollars|euros|pounds|usd|eur|gbp)") + r"|[$€£] ?\d",
        0.7,
    ),
    "frequency": Topic(
        _any("how_(?:often|frequently|many) number_of times frequency"),
        _any(
            "often frequent(?:ly)? regular(?:s|ly)? repeat(?:ed|edly)? loyal many multiple rarely keep "
            "chronic"
        ),
        _any(f"(?:least|than)_{_NUMBER}_[a-z]+ {_NUMBER}_or_more {_NUMBER}_times once twice"),
        0.7,
    ),
    "what is left out": Topic(
        _any("exclud\\w* le(?:ave|ft)_out filter\\w* status(?:es)? ignore omit skip"),
        _any("valid real actual proper genuine active completed? successful open eligible relevant"),
        _any("exclud\\w* leave_(?:\\w+_)?out ignore status (?:don't|do_not)_count only except"),
        0.6,
    ),
}

RELATED_WORDS = """
revenue sales income takings earnings turnover proceeds
spend spent spending cost expense expenditure outlay paid pay
profit margin profitable earnings
price fee charge fare tariff
salary pay wage compensation paid earner
customer client buyer shopper account patron
employee staff worker personnel headcount people
user member subscriber
order purchase transaction buy bought
product item goods article sku
trip ride journey
visit appointment consultation
big large huge major size sizeable
small little tiny minor
late overdue delay behind arrears punctual tardy
quick fast speed slow rapid
often frequent regular repeat
loyal repeat returning
active activity engaged engagement usage
inactive dormant idle lapsed unused stale
churn cancel attrition quit lapsed
drop fall fell decline decrease cut reduction slip shrink loss lose lost
rise raise increase growth grow grew gain
risk unsafe danger safety hazard
fail failure error fault broken defect wrong
miss absent absence skip attendance
satisfied satisfaction happy unhappy rating stars review feedback
score grade mark gpa
expensive costly pricey premium cheap price
stock inventory supply reorder
latest newest recent
empty dry depleted
tenure serving service seniority hired veteran experience
complete finish done closed resolved
open pending outstanding unresolved unpaid
urgent priority critical severe severity serious
refund return
delivery shipment shipping
tax vat
busy traffic crowded
full capacity occupancy utilisation utilization
distance far near nearby radius mile kilometre km
heavy weight
steady recurring
category type kind genre class
duplicate same identical
login log sign
student pupil learner
teacher instructor tutor lecturer professor
course class subject module lesson
doctor physician clinician
drug medication medicine prescription
guest visitor customer
supplier vendor provider
shop store branch outlet
seller rep salesperson agent
ticket issue incident complaint
invoice bill
payment transfer transaction
loan debt credit borrow
booking reservation stay
vehicle car truck van
home house property listing apartment
film movie title
song track
post article
donor donation gift giving contribution
team department unit division
machine equipment device sensor
company business firm organisation organization enterprise corporate
suspicious fraud fraudulent unusual anomaly abnormal outlier odd strange
struggling failing poor weak underperforming bad
premium luxury upscale deluxe vip elite
key main core major important primary strategic
popular demand favorite bestselling trending viral
sell sold sales
convert conversion
retain retention
usage consumption use
hot cold warm temperature degrees heat
rain rainfall precipitation wet
sick ill illness diagnosis disease condition
win won victory
start begin open
end finish stop close
long length duration
wait delay queue
discount markdown promotion coupon
efficient efficiency productivity productive yield throughput
"""
"""Each line has words that people use for one another."""

PLAIN_WORDS = """
a an the of in on at to for by with from and or is are was were be been being do does did that this these
those it its we our us you your i my me they their them as each what which who whom whose how has have had
when where why should would could can will shall may might must not no yes if so but than then there here
also too just only any all some every either both else other another such same about into out up over under
between within per well very really s t d m ll ve re don doesn isn aren didn please thanks sorry okay ok
want need like prefer expect mean meant say said tell know let give get make take go use look see show list
include included count consider treat apply define definition exactly specific specifically precisely
clarify clarification explain describe elaborate refer interpret understand assume question request term
word phrase thing anything everything something someone somebody anyone one more much many detail
information context requirement ambiguous unclear result output answer data query way case sense kind mind
number right correct sure work help time proceed row filter database
"""
"""Words that say nothing of what a question is about."""
