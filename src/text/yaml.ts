/** YAML in ASCII that readers of version 1.1, such as kubectl and Ansible, and of 1.2 all take for the same as the JSON. */
import { type ScalarTag, stringify } from "yaml";

const WORDS = /^[a-z][\w./-]*(?: [\w./-]+)*$/i;
const NOT_A_STRING = /^(?:y|n|yes|no|on|off|true|false|null|e-?\d+)$/i;

/** Without a point, 1e+21 is a string in version 1.1. */
const EXPONENT: ScalarTag = {
  tag: "tag:yaml.org,2002:float",
  default: true,
  identify: (value) => typeof value === "number" && /^-?\de/.test(String(value)),
  test: /^-?\d\.0e[-+]\d+$/,
  resolve: Number,
  stringify: ({ value }) => String(value).replace("e", ".0e"),
};

/** Takes the place of the library's own, which leaves out more quotes than all those readers allow. */
const TEXT: ScalarTag = {
  tag: "tag:yaml.org,2002:str",
  default: true,
  identify: (value) => typeof value === "string",
  resolve: String,
  stringify: ({ value }) => {
    const text = String(value);
    if (WORDS.test(text) && !NOT_A_STRING.test(text)) return text;
    // Go's reader refuses half of a surrogate pair, which a text that was cut short may end in.
    return JSON.stringify(text.replace(/\p{Surrogate}/gu, "\ufffd"));
  },
};

export function yamlLines(value: object): string[] {
  return write(value, "block").split("\n");
}

/** One document of a stream, on one line. */
export function yamlLine(value: object): string {
  return `--- ${write(value, "flow")}`;
}

function write(value: object, collectionStyle: "block" | "flow"): string {
  const yaml = stringify(JSON.parse(JSON.stringify(value)), {
    customTags: (tags) => [EXPONENT, TEXT, ...tags],
    aliasDuplicateObjects: false,
    collectionStyle,
    lineWidth: 0,
  });
  return yaml.trimEnd().replace(/[^\n -~]/gu, escape);
}

/** Unlike JSON's, an escape is for a whole character. */
function escape(character: string): string {
  const code = (character.codePointAt(0) ?? 0).toString(16);
  return code.length > 4 ? `\\U${code.padStart(8, "0")}` : `\\u${code.padStart(4, "0")}`;
}
