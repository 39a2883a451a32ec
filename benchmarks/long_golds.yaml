# Model-written PostgreSQL golds on ten of Mini-Interact's databases, in the manner of BIRD-Interact's.
# `recheck_sets.py long` makes sets of them. Those on solar, insider and virtual were not tuned on.
credit:
- |
  WITH p AS (SELECT e.indsector, e.emplstat, x.mthexp / NULLIF(e.mthincome, 0) AS burden,
    x.totliabs / NULLIF(x.totassets, 0) AS lev FROM employment_and_income e
    JOIN expenses_and_assets x ON x.expemplref = e.emplcoreref WHERE e.incverify <> 'Failed' AND e.empllen >= 2)
  SELECT indsector, count(*), ROUND(avg(burden), 3), sum(CASE WHEN lev > 0.8 AND burden > 0.35 THEN 1 ELSE 0 END)
  FROM p GROUP BY indsector HAVING count(*) > 20 ORDER BY 3 DESC
- |
  WITH s AS (SELECT c.clientref, 0.4 * (k.credscore - 300) / 550.0 + 0.3 * (1 - h.credutil) + 0.3 * h.payconsist AS health,
    k.risklev FROM core_record c JOIN credit_and_compliance k ON k.compbankref = c.coreregistry
    JOIN credit_accounts_and_history h ON h.histcompref = k.compbankref
    WHERE c.decidestat IN ('Approved', 'Pending') AND k.bankr = 0 AND h.totcredlimit > 20000)
  SELECT clientref, ROUND(health, 3), RANK() OVER (PARTITION BY risklev ORDER BY health DESC) FROM s
  WHERE health > 0.75 ORDER BY health DESC, clientref LIMIT 40
- |
  SELECT b.kycstat, CASE WHEN b.fraudrisk * (1 - b.idverscore) >= 0.5 THEN 'high'
    WHEN b.fraudrisk * (1 - b.idverscore) >= 0.2 THEN 'mid' ELSE 'low' END AS band, count(*),
    ROUND(avg(b.banktxamt), 2), COALESCE(sum(x.liqassets) FILTER (WHERE x.networth < 0), 0)
  FROM bank_and_transactions b LEFT JOIN expenses_and_assets x ON x.expemplref = b.bankexpref
  WHERE b.bouncecount < 9 AND b.lifeinsval BETWEEN 50000 AND 900000 GROUP BY 1, 2
- |
  WITH a AS (SELECT joblabel, avg(annlincome) AS mean FROM employment_and_income WHERE emplstat <> 'Retired' GROUP BY 1)
  SELECT e.emplcoreref, e.joblabel, ROUND(e.annlincome / a.mean, 2) FROM employment_and_income e JOIN a USING (joblabel)
  JOIN expenses_and_assets x ON x.expemplref = e.emplcoreref WHERE e.annlincome > 1.5 * a.mean
    AND (x.savamount + x.investamt) / NULLIF(x.mthexp, 0) > 120 AND e.incstabscore >= 0.5 ORDER BY 3 DESC, 1 LIMIT 100
- |
  CREATE VIEW watch AS SELECT k.compbankref, k.delinqcount * 2 + k.latepaycount + k.collacc * 3 AS points
  FROM credit_and_compliance k JOIN credit_accounts_and_history h ON h.histcompref = k.compbankref
  WHERE k.delinqcount * 2 + k.latepaycount + k.collacc * 3 > 44 AND h.credlimusage > 0.7 AND h.avgaccage < 12.5
    AND k.legalstat IN ('Restricted', 'Under Review')
- |
  UPDATE core_record c SET overridestat = 'Manual' FROM credit_and_compliance k, expenses_and_assets x
  WHERE k.compbankref = c.coreregistry AND x.expemplref = c.coreregistry AND c.decidestat = 'Rejected'
    AND k.credscore > 720 AND x.liqassets > 6 * x.mthexp AND c.confscore < 0.6
museum:
- |
  WITH v AS (SELECT a.artregistry, a.artdynasty, (r.histsignrating + r.researchvalrating + r.exhibitvalrating) * r.cultscore / 30.0 AS worth,
    s.insvalueusd FROM artifactscore a JOIN artifactratings r ON r.artref = a.artregistry
    LEFT JOIN artifactsecurityaccess s ON s.artref = a.artregistry WHERE a.artageyears > 800 AND a.conservestatus IN ('Poor', 'Critical', 'Fair'))
  SELECT artdynasty, count(DISTINCT artregistry), ROUND(avg(worth), 2), sum(COALESCE(insvalueusd, 0)) FROM v WHERE worth >= 25
  GROUP BY 1 HAVING sum(insvalueusd) > 2000000
- |
  WITH q AS (SELECT e.showcaseref, e.readtimestamp, a.co2ppm / 1000.0 + COALESCE(a.ozoneppb, 0) / 50.0 + a.pm25conc / 35 AS load,
    row_number() OVER (PARTITION BY e.showcaseref ORDER BY e.readtimestamp DESC) AS n FROM environmentalreadingscore e
    JOIN airqualityreadings a ON a.envreadref = e.envreadregistry WHERE e.relhumidity >= 48 AND a.airexrate < 7.5)
  SELECT showcaseref, ROUND(load, 2) FROM q WHERE n = 1 AND load > 2.1 ORDER BY load DESC, 1 LIMIT 25
- |
  SELECT a.mattype, count(*), ROUND(100.0 * sum(CASE WHEN c.condassessscore < 30 THEN 1 ELSE 0 END) / count(*), 1), max(m.cleanintervaldays)
  FROM artifactscore a JOIN conditionassessments c ON c.artrefexamined = a.artregistry
  JOIN conservationandmaintenance m ON m.artrefmaintained = a.artregistry
  WHERE c.conserveassessdate >= '2024-06-01' AND m.conservetreatstatus <> 'Not Required' AND a.artageyears BETWEEN 250 AND 2750
  GROUP BY 1 HAVING count(*) >= 10 ORDER BY 3 DESC
- |
  CREATE TABLE at_risk AS SELECT s.artref, s.insvalueusd / a.artageyears AS per_year,
    DENSE_RANK() OVER (ORDER BY s.insvalueusd DESC) AS place FROM artifactsecurityaccess s JOIN artifactscore a ON a.artregistry = s.artref
  WHERE s.seclevel = 'Level 1' AND s.insvalueusd / a.artageyears > 400 AND s.insvalueusd < 950000
    AND NOT EXISTS (SELECT 1 FROM conditionassessments c WHERE c.artrefexamined = s.artref AND c.condassessscore > 85)
vaccine:
- |
  WITH r AS (SELECT c.containregistry, c.coolkind, (100 - c.coolremainpct) / 100 * (1 + c.coolrefills) AS drain, v.dosetotal
    FROM container c JOIN vaccinedetails v ON v.containvac = c.containregistry WHERE c.containflag IN ('Active', 'In Transit') AND c.masskg > 50)
  SELECT coolkind, count(DISTINCT containregistry), ROUND(avg(drain), 2), sum(CASE WHEN drain > 2.5 THEN dosetotal ELSE 0 END)
  FROM r WHERE dosetotal >= 5000 GROUP BY 1 HAVING count(*) > 15
- |
  WITH t AS (SELECT vehiclereg, vehiclekind, distdonekm / NULLIF(distdonekm + distleftkm, 0) AS done, distleftkm / NULLIF(speedkm, 0) AS hours
    FROM transportinfo WHERE gpsflag <> 'Lost' AND vehtempc <= -65)
  SELECT vehiclereg, ROUND(done * 100, 1), RANK() OVER (PARTITION BY vehiclekind ORDER BY hours DESC) FROM t
  WHERE done < 0.5 AND hours > 12 ORDER BY hours DESC, vehiclereg LIMIT 30
- |
  SELECT v.mfgsource, s.contamlevel, count(*), ROUND(avg(v.vialtally * v.dosepervial), 1),
    COALESCE(sum(v.lotmeasure) FILTER (WHERE v.expireday < '2026-01-01'), 0)
  FROM shipments s LEFT JOIN vaccinedetails v ON v.shipinject = s.shipmentregistry
  WHERE s.qualcheck IN ('Failed', 'Pending') AND s.timemark >= '2024-05-01' AND v.vialtally > 1000 GROUP BY 1, 2 HAVING count(*) >= 5
- |
  WITH x AS (SELECT sensortrack, shockflag, abs(tempnowc - storetempc) / temptolc AS off, tempstabidx * (1 - tempdevcount / 20.0) AS steady
    FROM sensordata WHERE humiditypct < 27.5 AND presskpa BETWEEN 92 AND 108), m AS (SELECT avg(steady) AS mean FROM x)
  SELECT shockflag, CASE WHEN off > 5 THEN 'severe' WHEN off > 1 THEN 'outside' ELSE 'inside' END, count(*), ROUND(min(steady), 3)
  FROM x, m WHERE steady < mean GROUP BY 1, 2
- |
  SELECT riskflag, count(*), ROUND(avg(compscore / (1 + incidents)), 2), sum(CASE WHEN maintdatenext - maintdatelast > 120 THEN 1 ELSE 0 END)
  FROM regulatoryandmaintenance WHERE (maintflag = 'Overdue' OR calibflag = 'Expired') AND compscore < 80
    AND calibdatenext <= '2025-07-31' GROUP BY 1 HAVING avg(incidents) > 1.5 ORDER BY 3
- |
  CREATE VIEW weak_loggers AS SELECT loggerreg, ROUND(100.0 * storeremainmb / storecapmb, 1) AS free FROM datalogger
  WHERE datapct * (100 - memusepct) / 100 < 20 AND storecapmb > 250 AND syshealth IN ('Poor', 'Fair') AND batteryswap < '2025-10-01'
- |
  UPDATE container c SET containflag = 'Return' FROM vaccinedetails v JOIN shipments s ON s.shipmentregistry = v.shipinject
  WHERE v.containvac = c.containregistry AND s.integritymark = 'Compromised' AND c.coolmass * c.coolremainpct / 100 < 10
    AND c.batterypct <= 60 AND v.dosetotal > 2500
- |
  WITH l AS (SELECT v.vacvariant, v.batchlabel, v.dosetotal * 1.0 / c.volliters AS density,
    row_number() OVER (PARTITION BY v.vacvariant ORDER BY v.dosetotal * 1.0 / c.volliters DESC) AS n
    FROM vaccinedetails v JOIN container c ON c.containregistry = v.containvac
    WHERE v.expireday - v.prodday > 400 AND c.pwrfeed <> 'External' AND c.volliters >= 75)
  SELECT vacvariant, batchlabel, ROUND(density, 1) FROM l WHERE n <= 3 AND density > 100
news:
- |
  WITH a AS (SELECT artkey, catlabel, 0.5 * qualscore + 0.3 * freshscore + 0.2 * (1 - contrscore) AS merit, wordlen * 60.0 / readsec AS pace
    FROM articles WHERE wordlen > 500 AND difflevel IN ('Basic', 'Intermediate'))
  SELECT catlabel, count(DISTINCT a.artkey), ROUND(avg(merit), 3), COALESCE(avg(r.recscore), 0) > 0.5 FROM a
  LEFT JOIN recommendations r ON r.artlink = a.artkey WHERE merit >= 0.6 AND pace < 400 GROUP BY 1
- |
  WITH s AS (SELECT s.seshkey, d.devtype, s.engscore * (1 - s.bncrate) * s.seshviews AS pull FROM sessions s
    JOIN devices d ON d.devkey = s.devrel WHERE s.seshdur >= 300 AND d.netspd > 10 AND s.langcode <> 'zh')
  SELECT seshkey, devtype, ROUND(pull, 2), DENSE_RANK() OVER (PARTITION BY devtype ORDER BY pull DESC) FROM s WHERE pull > 15
  ORDER BY pull DESC, seshkey LIMIT 50
- |
  SELECT i.evttype, count(*), ROUND(avg((m.interaction_behavior -> 'conversion' ->> 'value')::numeric), 2),
    sum(CASE WHEN (m.interaction_behavior -> 'scroll' ->> 'speed')::numeric > 120 THEN 1 ELSE 0 END)
  FROM interactions i JOIN interactionmetrics m ON m.intmetkey = i.intkey
  WHERE (m.interaction_behavior -> 'scroll' ->> 'percentage')::numeric >= 25 AND i.clkpos::int < 8 AND i.intts >= '2025-01-25'
  GROUP BY 1 HAVING count(*) > 30
- |
  WITH p AS (SELECT d.conntype, p.apiver, p.resptime * (1 + p.errcount::int) / NULLIF(p.perfscore, 0) AS strain, p.cachestate
    FROM systemperformance p JOIN devices d ON d.devkey = p.devlink WHERE p.loadscore BETWEEN 0.15 AND 0.95 AND p.resptime > 250)
  SELECT conntype, apiver, count(*), ROUND(100.0 * count(*) FILTER (WHERE strain > 10000) / count(*), 1) FROM p
  WHERE cachestate IN ('Miss', 'Expired') GROUP BY 1, 2 HAVING count(*) >= 8 ORDER BY 4 DESC, 1, 2 LIMIT 10
- |
  WITH g AS (SELECT alglabel, avg(recscore * confval) AS mean FROM recommendations WHERE posval <= 15 GROUP BY 1)
  SELECT r.reckey, a.authname, ROUND(r.recscore * r.confval - g.mean, 3) FROM recommendations r JOIN g USING (alglabel)
  JOIN articles a ON a.artkey = r.artlink WHERE r.recscore * r.confval > 2.5 * g.mean AND (r.divval + r.novval + r.seryval) / 3 > 0.45
    AND a.sentscore > -0.5
- |
  CREATE TABLE keen AS SELECT s.userel, count(*) AS events, max(i.seqval) AS deepest, sum(s.seshclicks) * 1.0 / sum(s.seshrecs) AS rate
  FROM sessions s JOIN interactions i ON i.seshlink2 = s.seshkey WHERE i.evttype IN ('click', 'share', 'bookmark') AND s.seshdur > 600
  GROUP BY 1 HAVING sum(s.seshclicks) * 1.0 / sum(s.seshrecs) > 0.75 AND max(s.engscore) >= 0.35
- |
  DELETE FROM systemperformance p USING sessions s WHERE s.seshkey = p.seshlink AND p.errcount::int + 0.5 * p.warncount > 7
    AND s.seshdur < 1800 AND p.perfts < '2025-02-10' AND p.apiver <> 'v3'
- |
  WITH n AS (SELECT catlabel, artkey, qualscore, lag(qualscore) OVER (PARTITION BY catlabel ORDER BY pubtime, artkey) AS before
    FROM articles WHERE readsec >= 60 AND contrscore < 0.9)
  SELECT catlabel, count(*), ROUND(avg(qualscore - COALESCE(before, 0)), 3), max(qualscore) FROM n
  WHERE abs(qualscore - COALESCE(before, 0)) > 0.555 GROUP BY 1 HAVING count(*) > 5
crypto:
- |
  WITH q AS (SELECT m.marketdatanode, (m.quote_depth_snapshot -> 'quotes' ->> 'askquote')::numeric AS ask,
    (m.quote_depth_snapshot -> 'quotes' ->> 'bidquote')::numeric AS bid, (m.quote_depth_snapshot #>> '{depth,askdepth}')::int AS depth FROM marketdata m),
  s AS (SELECT q.*, t.volday / NULLIF(t.openstake, 0) AS churn, (ask - bid) / ((ask + bid) / 2) * 100 AS spread
    FROM q JOIN marketstats t ON t.mdlink = q.marketdatanode WHERE t.priceshiftday > -0.15)
  SELECT CASE WHEN churn > 50 THEN 'hot' WHEN churn > 10 THEN 'warm' ELSE 'cold' END AS heat, count(*), ROUND(avg(spread), 4),
    percentile_cont(0.5) WITHIN GROUP (ORDER BY depth) FROM s WHERE depth >= 40 GROUP BY 1 HAVING count(*) > 25 ORDER BY 2 DESC
- |
  WITH f AS (SELECT o.mktnote, o.dealedge, e.fillcount / NULLIF(o.dealcount, 0) * 100 AS filled, COALESCE(x.feetotal, 0) - COALESCE(x.rebtotal, 0) AS cost
    FROM orders o JOIN orderexecutions e ON e.ordersmark = o.recordvault LEFT JOIN fees x ON x.orderslink = o.recordvault
    WHERE o.ordertune IN ('Limit', 'StopLimit') AND o.dealquote * o.dealcount > 5000)
  SELECT mktnote, count(*), ROUND(avg(filled), 2), ROUND(sum(cost), 2), count(*) FILTER (WHERE filled >= 95),
    RANK() OVER (ORDER BY sum(cost) DESC) FROM f GROUP BY 1 HAVING avg(filled) > 35 AND count(DISTINCT dealedge) > 1
- |
  WITH r AS (SELECT o.userlink, (k.risk_margin_profile -> 'position' ->> 'possum')::numeric AS held, b.walletsum, b.margsum
    FROM riskandmargin k JOIN orders o ON o.recordvault = k.ordervault JOIN accountbalances b ON b.usertag = o.userlink
    WHERE k.risk_margin_profile -> 'position' ->> 'posedge' = 'Long' AND b.unrealline < 25000)
  SELECT userlink, ROUND(ln(1 + held / walletsum) * sqrt(margsum / walletsum), 3) AS risk FROM r
  WHERE ln(1 + held / walletsum) * sqrt(margsum / walletsum) > 1.2 AND walletsum >= 50000 ORDER BY risk DESC, 1 LIMIT 20
- |
  UPDATE systemmonitoring s SET wsstate = 'Disconnected' WHERE s.apierrtotal * 100.0 / NULLIF(s.apireqtotal, 0) > 2.5
    AND s.apilatmark >= 600 AND EXISTS (SELECT 1 FROM analyticsindicators a WHERE a.analyticsindicatorsnode = s.aitrack
    AND abs((a.market_sentiment_indicators -> 'flow' ->> 'flowimbal')::numeric) > 0.3)
disaster:
- |
  WITH i AS (SELECT distregistry, haztype, (impactmetrics -> 'population' ->> 'affected')::numeric AS affected,
    (impactmetrics -> 'population' ->> 'casualties')::numeric * 100 + (impactmetrics -> 'population' ->> 'injured')::numeric * 10 AS harm
    FROM disasterevents WHERE hazlevel IN ('Level 3', 'Level 4', 'Level 5') AND timemark >= '2024-04-01'),
  v AS (SELECT i.haztype, i.harm / i.affected AS severity, ((s.resourceinventory -> 'essentials' ->> 'food_tons')::numeric * 2000
    + (s.resourceinventory -> 'essentials' ->> 'water_liters')::numeric) / (i.affected * 2) AS days
    FROM i JOIN supplies s ON s.supplydistref = i.distregistry)
  SELECT haztype, count(*), ROUND(avg(severity), 3), sum(CASE WHEN days < 0.75 AND severity > 0.1 THEN 1 ELSE 0 END) FROM v
  WHERE days < 14 GROUP BY 1 HAVING count(*) >= 12 ORDER BY 3 DESC
- |
  WITH m AS (SELECT date_trunc('month', d.timemark) AS month, sum(f.opscostsusd + f.transportcostsusd) AS spent, count(DISTINCT o.opsregistry) AS n
    FROM disasterevents d JOIN operations o ON o.opsdistref = d.distregistry JOIN financials f ON f.finopsref = o.opsregistry
    WHERE o.estdurationdays > 30 AND f.fundsutilpct BETWEEN 10 AND 95 GROUP BY 1),
  g AS (SELECT *, (spent - lag(spent) OVER (ORDER BY month)) / lag(spent) OVER (ORDER BY month) * 100 AS growth FROM m)
  SELECT month, n, ROUND(COALESCE(growth, 0), 1), CASE WHEN growth > 15 THEN 'rising' WHEN growth < -15 THEN 'falling' ELSE 'flat' END
  FROM g WHERE n > 10 ORDER BY month
- |
  WITH h AS (SELECT h.hubregistry, h.warehousestate, h.hubutilpct / 100 * h.storecapm3 / (h.storeavailm3 + 1) AS strain,
    COALESCE(sum(t.dailydeliverytons), 0) AS daily FROM distributionhubs h LEFT JOIN transportation t
    ON t.transporthubref = h.hubregistry AND t.vehiclecount >= 25 WHERE h.invaccpct < 99 GROUP BY 1),
  n AS (SELECT *, ntile(4) OVER (ORDER BY strain DESC, hubregistry) AS quarter FROM h WHERE strain > 2)
  SELECT warehousestate, count(*), ROUND(avg(daily), 1), ROUND(max(strain), 2) FROM n WHERE quarter <= 2 GROUP BY 1 HAVING avg(daily) > 150
- |
  CREATE VIEW short_staffed AS SELECT o.opsregistry, o.emerglevel, CASE WHEN c.secincidentcount > 70 THEN 'urgent' ELSE 'watch' END AS state
  FROM operations o JOIN humanresources r ON r.hropsref = o.opsregistry JOIN coordinationandevaluation c ON c.coordopsref = o.opsregistry
  WHERE (r.staffingprofile -> 'personnel' ->> 'medical')::numeric / (r.staffingprofile -> 'personnel' ->> 'total')::numeric < 0.15
    AND o.opsstatus <> 'Completed' AND c.reportcompliance * c.dataqualityvalue / 5 <= 60
    AND NOT EXISTS (SELECT 1 FROM financials f WHERE f.finopsref = o.opsregistry AND f.budgetallotusd > 9500000)
polar:
- |
  WITH e AS (SELECT q.equipmentcode, q.equipmenttype, (q.performanceindex + q.reliabilityindex) / 2 * (1 - q.environmentalimpactindex / 10 / 10) AS rating,
    o.operationhours / NULLIF(o.maintenancecyclehours, 0) AS cycles, (o.costmetrics ->> 'repair_usd')::numeric AS repair
    FROM equipment q JOIN operationmaintenance o ON o.opmainteqref = q.equipmentcode
    WHERE o.operationalstatus IN ('Active', 'Standby') AND o.nextmaintenancedue - o.lastmaintenancedate > 180),
  r AS (SELECT *, row_number() OVER (PARTITION BY equipmenttype ORDER BY rating DESC, equipmentcode) AS n,
    avg(repair) OVER (PARTITION BY equipmenttype) AS usual FROM e WHERE cycles < 60)
  SELECT equipmenttype, equipmentcode, ROUND(rating, 2), repair > 1.2 * usual FROM r WHERE n <= 5 AND rating > 40 ORDER BY 1, n
- |
  WITH w AS (SELECT l.stationname, 13.12 + 0.6215 * w.externaltemperaturec - 11.37 * power(w.windspeedms * 3.6, 0.16) AS chill, w.snowdepthcm,
    w.visibilitykm FROM location l JOIN weatherandstructure w ON w.weatherlocref = l.locationregistry
    WHERE l.altitudem > 250 AND EXTRACT(MONTH FROM l.timestamp) <= 10)
  SELECT stationname, ROUND(min(chill), 1), ROUND(stddev(snowdepthcm), 1), ROUND(100.0 * sum(CASE WHEN chill < -30 OR visibilitykm < 1.5 THEN 1 ELSE 0 END) / count(*), 1)
  FROM w GROUP BY 1 HAVING count(*) > 28 AND avg(snowdepthcm) >= 200 ORDER BY 4 DESC, 1 LIMIT 10
- |
  WITH p AS (SELECT b.powersource, b.powerconsumptionw, COALESCE((t.renewablemetrics -> 'solar' ->> 'output_w')::numeric, 0)
    + COALESCE((t.renewablemetrics -> 'wind' ->> 'output_w')::numeric, 0) AS green, (b.batterystatus ->> 'health_percent')::numeric AS health
    FROM powerbattery b LEFT JOIN thermalsolarwindandgrid t ON t.thermalpowerref = b.powerbattregistry WHERE (b.batterystatus ->> 'cycles')::int < 900)
  SELECT powersource, CASE WHEN LEAST(green / powerconsumptionw, 1) * health / 100 >= 0.8 THEN 'good'
    WHEN LEAST(green / powerconsumptionw, 1) * health / 100 >= 0.45 THEN 'fair' ELSE 'poor' END, count(*), ROUND(avg(green), 1) FROM p GROUP BY 1, 2
- |
  CREATE TABLE worn AS SELECT c.chassiseqref, ROUND(0.6 * c.brakepadwearpercent + 0.4 * c.trackwearpercent, 1) AS wear,
    DENSE_RANK() OVER (ORDER BY e.enginehours DESC) AS place FROM chassisandvehicle c JOIN engineandfluids e ON e.engineregistry = c.chassisengref
  WHERE 0.6 * c.brakepadwearpercent + 0.4 * c.trackwearpercent > 65 AND (c.tiremetrics ->> 'tread_depth_mm')::numeric < 4
    AND (e.enginetemperaturec > 110 OR (e.fluidmetrics -> 'oil' ->> 'level_percent')::numeric <= 20)
solar:
- |
  WITH p AS (SELECT n.panemark, n.panemfr, n.panetype, f.measpoww / n.powratew * 100 AS ppr,
    (f.efficiency_profile -> 'degradation' ->> 'anndegrate')::numeric AS yearly, COALESCE(f.powlossw, 0) AS lost
    FROM panel n JOIN performance f ON f.solmodref = n.panemark WHERE n.paneeffpct >= 18.5 AND f.perfmoment >= '2017-01-01')
  SELECT panemfr, count(DISTINCT panemark), ROUND(avg(ppr), 2), ROUND(sum(lost * yearly), 1),
    sum(CASE WHEN ppr < 88 AND yearly > 0.7 THEN 1 ELSE 0 END) FROM p WHERE panetype <> 'HJT'
  GROUP BY 1 HAVING count(*) >= 20 ORDER BY 3 DESC
- |
  WITH f AS (SELECT n.panetype, e.engyunitref, e.impinita * e.vmpinitv / NULLIF(e.iscinita * e.vocinitv, 0) AS fill,
    (e.iscinita - e.isccurra) / e.iscinita * 100 AS fade FROM electrical e JOIN panel n ON n.panemark = e.engyunitref
    WHERE n.powratew BETWEEN 460 AND 640 AND n.tempcoef < -0.36),
  r AS (SELECT *, RANK() OVER (PARTITION BY panetype ORDER BY fade DESC) AS place, avg(fill) OVER (PARTITION BY panetype) AS usual FROM f)
  SELECT panetype, engyunitref, ROUND(fade, 2), CASE WHEN fill < 0.9 * usual THEN 'poor' WHEN fill <= 0.75 THEN 'fair' ELSE 'good' END
  FROM r WHERE place <= 8 AND fade > 5 ORDER BY panetype, fade DESC, engyunitref
- |
  WITH s AS (SELECT g.growregistry, g.gencapmw, EXTRACT(YEAR FROM g.initdate) AS opened,
    v.soillosspct / 100 * (1 + v.dustdengm2 / 10) * v.cleancycledays / 30.0 AS soiling, COALESCE(v.ambtempc, 25) AS air, v.celltempc
    FROM plant g JOIN environment v ON v.arearegistry = g.growregistry WHERE g.gencapmw > 20),
  a AS (SELECT compreg, sum(COALESCE(alertcnt, 0)) AS alerts FROM alerts WHERE maintprior IN ('High', 'Medium') GROUP BY 1)
  SELECT opened, count(*), ROUND(avg(soiling), 3), COALESCE(sum(a.alerts), 0), count(*) FILTER (WHERE celltempc - air > 45)
  FROM s LEFT JOIN a ON a.compreg = s.growregistry WHERE soiling >= 0.05 GROUP BY 1 HAVING sum(gencapmw) > 5000 ORDER BY 1
- |
  WITH i AS (SELECT v.siteref, v.inverttempc, (v.power_metrics ->> 'inverteffpct')::numeric * (v.power_metrics ->> 'invertpowfac')::numeric
    * (1 - COALESCE((v.power_metrics ->> 'harmdistpct')::numeric, 0) / 100) AS quality FROM inverter v
    WHERE abs(v.gridfreqhz - 50) <= 0.4 AND v.gridvolt > 222)
  SELECT g.growalias, ROUND(quality, 2), ROUND(g.gencapmw * (100 - quality) / 100, 2) AS lost FROM i JOIN plant g ON g.growregistry = i.siteref
  WHERE quality < 90 AND (i.inverttempc > 50 OR g.gencapmw >= 400)
    AND EXISTS (SELECT 1 FROM maintenance m WHERE m.powerref = g.growregistry AND m.maintsched <> 'On Schedule')
  ORDER BY lost DESC, 1 LIMIT 15
- |
  UPDATE alerts a SET replaceprior = 'High' FROM performance f JOIN panel n ON n.panemark = f.solmodref
  WHERE a.incidentref = f.perfregistry AND (f.efficiency_profile #>> '{current_efficiency,curreffpct}')::numeric / n.paneeffpct < 0.85
    AND COALESCE((f.efficiency_profile #>> '{degradation,cumdegpct}')::numeric, 0) >= 6 AND n.powratew > 500 AND a.optpotential <> 'Low'
- |
  CREATE VIEW warranty_risk AS WITH c AS (SELECT m.compref, m.inspectres, COALESCE(m.wtyclaimcnt, 0) AS claims,
    DATE '2025-03-01' - m.inspectdate AS since FROM maintenance m WHERE m.wtystatus IN ('Active', 'Claimed'))
  SELECT n.panemfr, c.inspectres, count(*) AS panels, ROUND(avg(claims), 2) AS claims, max(since) AS longest
  FROM c JOIN panel n ON n.panemark = c.compref WHERE since > 45 AND n.nomtempc <= 47.5 GROUP BY 1, 2 HAVING avg(claims) > 1.25
insider:
- |
  WITH t AS (SELECT d.tradereg, d.tradekind, d.voldaily / NULLIF(d.acctbal, 0) AS turnover,
    (d.trading_performance -> 'risklevel' ->> 'levratio')::numeric AS leverage,
    0.3 * (r.risk_indicators ->> 'spoofprob')::numeric + 0.2 * (r.risk_indicators ->> 'frontscore')::numeric / 100
    + 0.5 * (r.risk_indicators ->> 'qstuffindex')::numeric AS suspicion
    FROM trader d JOIN transactionrecord r ON r.trdref = d.tradereg WHERE d.acctdays > 180 AND r.cancelpct >= 0.05)
  SELECT tradereg, tradekind, ROUND(suspicion, 3), DENSE_RANK() OVER (ORDER BY suspicion DESC) FROM t
  WHERE suspicion > 0.6 AND turnover * leverage > 0.5 ORDER BY suspicion DESC, tradereg LIMIT 50
- |
  WITH c AS (SELECT k.compreg, k.alertlvl, k.prevviol * k.risksc / NULLIF(d.acctdays / 365.0, 0) AS recidivism, e.penamt, d.acctbal
    FROM compliancecase k JOIN transactionrecord r ON r.transreg = k.transref JOIN trader d ON d.tradereg = r.trdref
    LEFT JOIN enforcementactions e ON e.compref2 = k.compreg AND e.resstat <> 'Pending' WHERE k.comprate IN ('B', 'C', 'D'))
  SELECT alertlvl, count(*), ROUND(avg(recidivism), 2), ROUND(COALESCE(sum(penamt), 0) / sum(acctbal), 4),
    ROUND(100.0 * count(*) FILTER (WHERE penamt > 0.25 * acctbal) / count(*), 1) FROM c WHERE recidivism >= 10
  GROUP BY 1 HAVING count(*) > 30 ORDER BY 3 DESC
- |
  WITH m AS (SELECT date_trunc('quarter', r.transtime) AS quarter, r.ordertimepat, count(*) AS n,
    avg(r.modfreq / (1 - r.cancelpct) * r.ordervar) AS intensity FROM transactionrecord r JOIN advancedbehavior b ON b.translink = r.transreg
    WHERE b.patsim > 0.2 AND abs(b.peercorr - b.mktcorr) < 1.5 GROUP BY 1, 2),
  w AS (SELECT *, sum(n) OVER (PARTITION BY ordertimepat ORDER BY quarter) AS running,
    intensity - lag(intensity) OVER (PARTITION BY ordertimepat ORDER BY quarter) AS change FROM m WHERE n >= 5)
  SELECT quarter, ordertimepat, running, ROUND(COALESCE(change, 0), 3), CASE WHEN intensity > 0.3 THEN 'high' ELSE 'usual' END FROM w ORDER BY 2, 1
- |
  WITH s AS (SELECT s.transref, (s.newsscore + s.socscore) / 2 AS mood, s.optvolrt * abs(s.putcallrt - 1) AS options, i.behansc, i.netansc, i.commaddr
    FROM sentimentandfundamentals s JOIN investigationdetails i ON i.sentref = s.sentreg WHERE s.anlycount >= 3 AND s.inholdpct < 45)
  SELECT CASE WHEN mood > 0.35 THEN 'bright' WHEN mood < -0.35 THEN 'dark' ELSE 'neutral' END AS mood, count(*),
    ROUND(avg(0.6 * behansc + 0.4 * netansc), 1), ROUND(stddev(options), 3), max(commaddr) FROM s
  WHERE options > 0.4 AND 0.6 * behansc + 0.4 * netansc >= 30 GROUP BY 1
- |
  CREATE TABLE escalations AS SELECT k.compreg, d.tradekind, ROUND(k.risksc * (1 + k.prevviol / 10.0), 1) AS score,
    CASE WHEN (d.trading_performance ->> 'winpct')::numeric > 75 AND (d.trading_performance ->> 'plratio')::numeric >= 2 THEN 'review' ELSE 'watch' END AS step
  FROM compliancecase k JOIN transactionrecord r ON r.transreg = k.transref JOIN trader d ON d.tradereg = r.trdref
  WHERE k.risksc * (1 + k.prevviol / 10.0) > 80 AND k.alertlvl IN ('Critical', 'High') AND r.transtime >= '2024-06-01'
- |
  DELETE FROM enforcementactions e USING compliancecase k WHERE k.compreg = e.compref2 AND e.resstat = 'Resolved'
    AND e.penamt < 250000 AND k.prevviol <= 3 AND k.risksc < (SELECT avg(risksc) FROM compliancecase WHERE regfilestat <> 'Missing')
virtual:
- |
  WITH f AS (SELECT f.userregistry, f.tierstep, m.membkind, m.spendusd / NULLIF(m.membdays, 0) * 30 AS monthly,
    e.socintscore / 100 * e.engrate * (1 + e.actdayswk / 7.0) AS engaged FROM fans f
    JOIN membershipandspending m ON m.memberfanpivot = f.userregistry JOIN engagement e ON e.engagememberpivot = m.memberreg
    WHERE f.statustag IN ('Active', 'VIP') AND (f.personal_attributes -> 'demographics' ->> 'agecount')::int >= 18)
  SELECT membkind, CASE WHEN monthly > 500 AND engaged > 0.5 THEN 'whale' WHEN monthly > 150 THEN 'payer' ELSE 'casual' END AS segment,
    count(DISTINCT userregistry), ROUND(avg(monthly), 2), ROUND(avg(tierstep), 1) FROM f GROUP BY 1, 2 HAVING count(*) >= 3 ORDER BY 1, 2
- |
  WITH a AS (SELECT v.genretag, i.actplat, (i.engagement_metrics -> 'chat_activity' ->> 'chatmsg')::numeric
    / (i.engagement_metrics -> 'session' ->> 'sessdurmin')::numeric AS pace, (i.engagement_metrics -> 'session' ->> 'watchhrs')::numeric AS hours
    FROM interactions i JOIN virtualidols v ON v.entityreg = i.interactidolpivot WHERE v.debdate < '2024-09-01' AND i.actkind <> 'Share'),
  g AS (SELECT genretag, actplat, count(*) AS n, percentile_cont(0.5) WITHIN GROUP (ORDER BY pace) AS pace, sum(hours) AS hours
    FROM a WHERE pace <= 60 GROUP BY 1, 2)
  SELECT genretag, actplat, n, ROUND(pace::numeric, 2), ROUND(100 * hours / sum(hours) OVER (PARTITION BY genretag), 1) FROM g
  WHERE n > 12 AND hours > 4000 ORDER BY 1, 5 DESC
- |
  WITH l AS (SELECT l.loyaltyreg, l.reputelv, r.churnflag, (l.reward_progress -> 'loyalty' ->> 'loypts')::numeric / 1000 * l.trustval / 100
    + sqrt(r.contreach) * r.viralcont / 100 AS worth FROM loyaltyandachievements l JOIN retentionandinfluence r ON r.retainloyaltypivot = l.loyaltyreg
    WHERE l.inflscore > 25 AND r.refcount + r.reactcount >= 4),
  n AS (SELECT *, row_number() OVER (PARTITION BY reputelv ORDER BY worth DESC, loyaltyreg) AS place FROM l WHERE churnflag IN ('High', 'Medium'))
  SELECT reputelv, loyaltyreg, ROUND(worth::numeric, 2), place FROM n WHERE place <= 10 AND worth > 20 ORDER BY 1, 4
- |
  WITH c AS (SELECT c.tradelevel, c.merchspendusd / NULLIF(c.merchbuy, 0) AS each_item, (c.digown + 2 * c.physown) * c.collcomprate / 100 AS collection,
    (s.community_engagement -> 'network' ->> 'follcount')::numeric / (s.community_engagement -> 'network' ->> 'fingcount')::numeric AS reach
    FROM commerceandcollection c LEFT JOIN socialcommunity s ON s.socialcommercepivot = c.commercereg AND s.collabcount > 2),
  m AS (SELECT avg(collection) AS usual FROM c WHERE each_item < 500)
  SELECT tradelevel, count(*), ROUND(avg(COALESCE(reach, 0)), 2), ROUND(max(each_item), 2), sum(CASE WHEN reach >= 10 THEN 1 ELSE 0 END)
  FROM c, m WHERE collection > 1.5 * usual GROUP BY 1 HAVING avg(each_item) > 40
- |
  CREATE MATERIALIZED VIEW risky_fans AS SELECT i.interactfanpivot, m.modstat, m.rptcount * 0.5 + m.warncount * 2 AS points,
    COALESCE(s.supptix, 0) AS tickets FROM moderationandcompliance m JOIN interactions i ON i.activityreg = m.moderationinteractpivot
    LEFT JOIN supportandfeedback s ON s.supportinteractpivot = i.activityreg
  WHERE m.rptcount * 0.5 + m.warncount * 2 >= 9 AND (m.contcomp = 'Violation' OR i.engagement_metrics -> 'chat_activity' ->> 'msgtone' = 'Negative')
    AND i.timemark BETWEEN '2024-04-01' AND '2025-01-31'
- |
  UPDATE fans f SET statustag = 'VIP', tierstep = LEAST(f.tierstep + 5, 100) WHERE f.statustag = 'Active' AND f.ptsval > 40000
    AND f.userregistry IN (SELECT m.memberfanpivot FROM membershipandspending m JOIN eventsandclub e ON e.eventsmemberpivot = m.memberreg
    WHERE m.membdays >= 365 AND (e.participation_summary -> 'engagement' ->> 'votepartrate')::numeric > 35
    GROUP BY 1 HAVING sum(m.spendusd) > 3000)
