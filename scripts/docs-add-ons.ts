import { writeFileSync } from "node:fs";
import { addOnsPage, PAGE } from "../packaging/add-ons-page.ts";
import { CATALOGUE } from "../src/plan/add-ons/catalogue.ts";

writeFileSync(PAGE, addOnsPage(CATALOGUE));
console.log(PAGE);
