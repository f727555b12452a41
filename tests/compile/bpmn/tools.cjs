// Checks and runs BPMN for the tests. Each line of JSON on stdin gets one in reply.
//
// bpmn-engine moves the tokens and feelin evaluates the FEEL. Neither knows Camunda's extensions,
// so jobs, variable mappings and loop collections are added here, after Camunda's manual.
const { randomUUID } = require('node:crypto');
const { readFileSync } = require('node:fs');
const { join } = require('node:path');
const { createInterface } = require('node:readline');
const { pathToFileURL } = require('node:url');
const { SequenceFlow, Timers } = require('bpmn-elements');
const { Engine } = require('bpmn-engine');
const { Linter } = require('bpmnlint');
const NodeResolver = require('bpmnlint/lib/resolver/node-resolver');
const { validateXML } = require('xmllint-wasm');
const zeebe = require('zeebe-bpmn-moddle/resources/zeebe.json');

const MODULES = process.env.NODE_PATH;
const load = (file) => import(pathToFileURL(join(MODULES, file)));
let evaluate, BpmnModdle, parsed, instance;

// bpmn-engine sends a "discard" down each flow that is not taken, and a join counts it as that
// branch's token. BPMN has no such thing, nor has Camunda.
SequenceFlow.prototype.discard = () => {};

async function check(xml) {
  const [schema, ...preload] = ['BPMN20', 'Semantic', 'BPMNDI', 'DI', 'DC'].map((name) => ({
    fileName: `${name}.xsd`,
    contents: readFileSync(join(MODULES, `bpmn-moddle/resources/bpmn/xsd/${name}.xsd`), 'utf8'),
  }));
  const { errors } = await validateXML({ xml, schema, preload });
  const { rootElement, warnings } = await new BpmnModdle({ zeebe }).fromXML(xml);
  const config = {
    extends: ['bpmnlint:recommended', 'plugin:camunda-compat/camunda-cloud-8-6'],
    // Two of bpmnlint's own rules of style: a name on every event, and a gateway before an end.
    rules: { 'label-required': 'off', 'fake-join': 'off' },
  };
  const resolver = new NodeResolver({ require });
  const reports = await new Linter({ config, resolver }).lint(rootElement);
  return [
    ...[...errors, ...warnings].map(({ message }) => ['xml', message]),
    ...Object.entries(reports).flatMap(([rule, all]) => all.map((r) => [rule, `${r.id}: ${r.message}`])),
  ];
}

const CAMUNDA_FUNCTIONS = {
  uuid: () => randomUUID(),
  assert(value, condition) {
    if (condition !== true) throw new Error('an assertion failed');
    return value;
  },
};

const extension = (element, type) => element.extensionElements?.values.find((v) => v.$type === `zeebe:${type}`);

class Instance {
  constructor(sourceContext, variables) {
    Object.assign(this, { variables, created: [], waiting: [], end: null, incident: null });
    const engine = new Engine({
      sourceContext,
      extensions: { zeebe: (activity) => this.extend(activity) },
      scripts: { register() {}, getScript() {} },
      expressions: { resolveExpression: (text, { environment }) => this.resolve(text, environment) },
      timers: new Timers({ setTimeout() {}, clearTimeout() {} }),
    });
    engine.on('error', (error) => (this.incident ??= error.message));
    engine.on('end', () => (this.isOver = true));
    this.started = engine.execute();
  }

  resolve(text, environment, locals) {
    if (!text?.startsWith?.('=')) return text;
    const names = { ...this.variables, ...environment.variables.loops, ...locals };
    try {
      // feelin's parser goes through every variable that it is given, which is slow.
      const used = Object.entries({ ...CAMUNDA_FUNCTIONS, ...names }).filter(([name]) => text.includes(name));
      const { value } = evaluate(text.slice(1), Object.fromEntries(used));
      return JSON.parse(JSON.stringify(value));
    } catch (error) {
      this.incident ??= `${text}: ${error.message}`;
      return null;
    }
  }

  // Each mapping sees those before it.
  map(mappings = [], environment, locals) {
    const mapped = {};
    for (const { source, target } of mappings) {
      mapped[target] = this.resolve(source, environment, { ...locals, ...mapped });
    }
    return mapped;
  }

  extend(activity) {
    const { id, type, behaviour, environment } = activity;
    if (type === 'bpmn:Process') return;
    const io = extension(behaviour, 'IoMapping');
    const host = () => activity.context.getActivityById(behaviour.attachedTo?.id ?? id);
    const offer = (kind, details, finish) => {
      const task = host();
      task.locals = this.map(io?.inputParameters, environment);
      const variables = { ...this.variables, ...environment.variables.loops, ...task.locals };
      this.created.push({ key: this.waiting.length, kind, id, variables, ...details });
      this.waiting.push((reply) => {
        Object.assign(task.locals, reply.variables);
        finish(reply);
      });
    };

    const loop = behaviour.loopCharacteristics?.behaviour;
    if (loop) loop.collection = extension(loop, 'LoopCharacteristics').inputCollection;
    if (type === 'bpmn:StartEvent' && activity.parent.type === 'bpmn:SubProcess') {
      activity.on('enter', () => {
        const { inputElement } = extension(activity.context.owner.behaviour.loopCharacteristics.behaviour, 'LoopCharacteristics');
        const { loops, content } = environment.variables;
        environment.variables.loops = { ...loops, [inputElement]: content.item };
      });
    }
    if (type === 'bpmn:ServiceTask') {
      const { type: jobType, retries } = extension(behaviour, 'TaskDefinition');
      const listed = extension(behaviour, 'TaskHeaders')?.values ?? [];
      const headers = Object.fromEntries(listed.map(({ key, value }) => [key, value]));
      behaviour.Service = function Job() {
        this.execute = (_, done) =>
          offer('job', { type: jobType, retries, headers }, ({ error }) =>
            done(error && Object.assign(new Error(error), { code: error })));
      };
    }
    if (type === 'bpmn:UserTask') activity.on('wait', (api) => offer('user', {}, () => api.signal()));
    activity.on('timer', (api) => {
      if (type === 'bpmn:SubProcess') return; // It passes on the events of what is inside it.
      const { timeDuration, timeDate } = api.content;
      const kind = behaviour.attachedTo ? 'timeout' : 'timer';
      this.created.push({ key: this.waiting.length, kind, id, time: timeDuration ?? timeDate });
      this.waiting.push(() => api.cancel());
    });
    activity.on('end', () => {
      Object.assign(this.variables, this.map(io?.outputParameters, environment, host().locals));
      if (type === 'bpmn:EndEvent' && activity.parent.type === 'bpmn:Process') this.end = behaviour.name;
    });
  }

  async news() {
    await this.started;
    await new Promise(setImmediate);
    const { variables, incident } = this;
    return { created: this.created.splice(0), end: this.isOver ? this.end : null, variables, incident };
  }
}

async function parse(source) {
  if (parsed?.source !== source) {
    const [definition] = await new Engine({ source, moddleOptions: { zeebe } }).getDefinitions();
    parsed = { source, context: definition.context.definitionContext };
  }
  return parsed.context;
}

async function answer(request) {
  if (request.check) return check(request.check);
  if (request.start) instance = new Instance(await parse(request.start), request.variables);
  else instance.waiting[request.key](request);
  return instance.news();
}

(async () => {
  ({ evaluate } = await load('feelin/dist/index.js'));
  ({ BpmnModdle } = await load('bpmn-moddle/dist/index.js'));
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await answer(JSON.parse(line))));
  }
})();
