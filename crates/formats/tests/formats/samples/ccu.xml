<plan format="hcclang-plan" version="1" name="reducescatter/mesh" target="ccu" origin="compiled" counts="any" grain="1">
  <collective kind="reducescatter" ranks="3"/>
  <rank id="0">
    <slot id="0" kind="scratch" blocks="1" width="1"/>
    <slot id="1" kind="scratch" blocks="1" width="1"/>
    <queue id="0">
      <signal to="0" flag="0"/>
      <launch/>
      <signal to="2" flag="ready"/>
      <wait from="2" flag="ready"/>
      <copy piece="0..1" src="0:input[2]" dst="2:slot0[0]" layer="1" done="32" line="reducescatter/mesh:1"/>
      <wait from="0" flag="32"/>
      <signal to="2" flag="2"/>
      <wait from="0" flag="1"/>
      <launch/>
      <wait from="2" flag="2"/>
      <reduce piece="0..1" src="0:slot1[0]" dst="0:output[0]" done="33" line="reducescatter/mesh:1"/>
      <wait from="0" flag="33"/>
      <wait from="0" flag="2"/>
    </queue>
    <queue id="1">
      <wait from="0" flag="0"/>
      <launch/>
      <signal to="1" flag="ready"/>
      <wait from="1" flag="ready"/>
      <copy piece="0..1" src="0:input[1]" dst="1:slot0[0]" layer="0" done="160" line="reducescatter/mesh:1"/>
      <wait from="0" flag="160"/>
      <signal to="1" flag="2"/>
      <wait from="1" flag="2"/>
      <fold piece="0..1" src="0:input[0] 0:slot0[0]" dst="0:output[0]" line="reducescatter/mesh:1"/>
      <signal to="0" flag="1"/>
      <signal to="0" flag="2"/>
    </queue>
  </rank>
  <rank id="1">
    <slot id="0" kind="scratch" blocks="1" width="1"/>
    <slot id="1" kind="scratch" blocks="1" width="1"/>
    <queue id="0">
      <signal to="1" flag="0"/>
      <launch/>
      <signal to="2" flag="ready"/>
      <wait from="2" flag="ready"/>
      <copy piece="0..1" src="1:input[2]" dst="2:slot1[0]" layer="1" done="32" line="reducescatter/mesh:1"/>
      <wait from="1" flag="32"/>
      <signal to="2" flag="2"/>
      <wait from="1" flag="1"/>
      <launch/>
      <wait from="2" flag="2"/>
      <reduce piece="0..1" src="1:slot1[0]" dst="1:output[0]" done="33" line="reducescatter/mesh:1"/>
      <wait from="1" flag="33"/>
      <wait from="1" flag="2"/>
    </queue>
    <queue id="1">
      <wait from="1" flag="0"/>
      <launch/>
      <signal to="0" flag="ready"/>
      <wait from="0" flag="ready"/>
      <copy piece="0..1" src="1:input[0]" dst="0:slot0[0]" layer="0" done="160" line="reducescatter/mesh:1"/>
      <wait from="1" flag="160"/>
      <signal to="0" flag="2"/>
      <wait from="0" flag="2"/>
      <fold piece="0..1" src="1:input[1] 1:slot0[0]" dst="1:output[0]" line="reducescatter/mesh:1"/>
      <signal to="1" flag="1"/>
      <signal to="1" flag="2"/>
    </queue>
  </rank>
  <rank id="2">
    <slot id="0" kind="scratch" blocks="1" width="1"/>
    <slot id="1" kind="scratch" blocks="1" width="1"/>
    <queue id="0">
      <launch/>
      <signal to="0" flag="ready"/>
      <signal to="1" flag="ready"/>
      <wait from="0" flag="ready"/>
      <wait from="1" flag="ready"/>
      <copy piece="0..1" src="2:input[0]" dst="0:slot1[0]" layer="1" done="32" line="reducescatter/mesh:1"/>
      <copy piece="0..1" src="2:input[1]" dst="1:slot1[0]" layer="1" done="33" line="reducescatter/mesh:1"/>
      <wait from="2" flag="32"/>
      <signal to="0" flag="2"/>
      <wait from="2" flag="33"/>
      <signal to="1" flag="2"/>
      <wait from="0" flag="2"/>
      <wait from="1" flag="2"/>
      <fold piece="0..1" src="2:input[2] 2:slot0[0] 2:slot1[0]" dst="2:output[0]" line="reducescatter/mesh:1"/>
    </queue>
  </rank>
</plan>
